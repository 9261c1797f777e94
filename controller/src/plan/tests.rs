use boxgate_crds::live::LiveSettings;
use boxgate_crds::resource::Spec;
use k8s_openapi::ByteString;
use rstest::rstest;

use super::{Before, follow_inputs};
use crate::inputs::{self, Secrets};
use crate::seed::Seed;
use crate::state::Live;

const SPEC: &str = "
apiKey: {secretKeyRef: {name: all, key: api}}
cookieKeys: {secretKeyRef: {name: all, key: cookie}}
oidc: {issuer: 'https://id.example.com/', clientSecret: {secretKeyRef: {name: all, key: client}}}
boxApi:
  allowedSigners: {secretKeyRef: {name: all, key: signers}}
  ops: [{name: thread.view, verb: thread-view}]
";
const SIGNER: &str =
    "pip ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti\n";

struct World {
    spec: Spec,
    secrets: Secrets,
    live: Option<Live>,
    plans: usize,
}

impl World {
    fn new() -> Self {
        let spec = serde_saphyr::from_str(SPEC).unwrap();
        let mut world = Self { spec, secrets: Secrets::new(), live: None, plans: 0 };
        for (key, value) in [
            ("api", "MARK-api"),
            ("cookie", "MARK-cookie"),
            ("client", "MARK-client"),
            ("signers", SIGNER),
        ] {
            world.set(key, Some(value.as_bytes()));
        }
        assert_eq!(world.plan().1, ["Published"]);
        world
    }

    fn set(&mut self, key: &str, value: Option<&[u8]>) {
        let data = self.secrets.entry("all".into()).or_default();
        data.remove(key);
        data.extend(value.map(|value| (key.into(), ByteString(value.into()))));
    }

    /// The file as a replica reads it, and the reasons of all problems and notices.
    fn plan(&mut self) -> (LiveSettings, Vec<&'static str>) {
        self.plans += 1;
        let last_good =
            self.live.as_ref().map(|live| live.state.last_good.clone()).unwrap_or_default();
        let inputs = inputs::resolve(&self.spec, &self.secrets, &last_good);
        let before = self.live.as_ref().map_or(Before::Nothing, Before::Stored);
        let plan = follow_inputs(&inputs, &before, &Seed::fixed(self.plans), 0);
        let said = || inputs.problems.iter().chain(&plan.notices);
        assert!(said().all(|notice| !notice.message.contains("MARK")));
        let result = (
            LiveSettings::parse(&plan.live.file).unwrap(),
            said().map(|notice| notice.reason).collect(),
        );
        self.live = Some(plan.live);
        result
    }
}

#[rstest]
#[case::unchanged("api", Some(&b"MARK-api"[..]), None)]
#[case::saved_on_windows("api", Some(&b"\xef\xbb\xbfMARK-api\r\n"[..]), None)]
#[case::echoed("cookie", Some(&b"MARK-cookie\n"[..]), None)]
#[case("api", None, Some("SecretKeyNotFound"))]
#[case("api", Some(&b" \n"[..]), Some("InvalidSecret"))]
#[case("api", Some(&b"MARK\nMARK"[..]), Some("InvalidSecret"))]
#[case("api", Some(&[b'a'; 9000][..]), Some("InvalidSecret"))]
#[case("client", Some(&b"MARK\xff"[..]), Some("InvalidSecret"))]
#[case("cookie", None, Some("SecretKeyNotFound"))]
fn the_last_good_value_stays_and_nothing_is_written(
    #[case] key: &str,
    #[case] value: Option<&[u8]>,
    #[case] problem: Option<&str>,
) {
    let mut world = World::new();
    let before = world.live.clone();
    world.set(key, value);
    assert_eq!(world.plan().1, Vec::from_iter(problem));
    assert!(world.live == before);
}

#[test]
fn faults_elsewhere_do_not_hold_up_a_revocation() {
    let mut world = World::new();
    let before = world.plan().0;
    world.secrets.clear();
    world.spec.cookie_keys.as_mut().unwrap().epoch = Some(1);
    world.spec.box_api.as_mut().unwrap().ops.as_mut().unwrap()[0].verb = "--help".into();
    world.spec.oidc.as_mut().unwrap().issuer = Some("https://[".into());
    let (after, _) = world.plan();

    assert!(after.api_key == before.api_key && after.oidc == before.oidc);
    assert_ne!(after.cookie_keys.unwrap().sign_with, before.cookie_keys.unwrap().sign_with);
    let box_api = after.box_api.unwrap();
    assert_eq!(box_api.allowed_signers.unwrap(), "");
    assert_eq!(box_api.ops, before.box_api.unwrap().ops);
}

#[rstest]
#[case::key_deleted(|world: &mut World| world.set("signers", None))]
#[case::emptied(|world: &mut World| world.set("signers", Some(b"")))]
#[case::too_large(|world: &mut World| world.set("signers", Some(SIGNER.repeat(10_000).as_bytes())))]
#[case::field_deleted(|world: &mut World| world.spec.box_api = None)]
fn lost_signers_admit_nobody(#[case] lose: fn(&mut World)) {
    let mut world = World::new();
    lose(&mut world);
    for _ in 0..2 {
        assert_eq!(world.plan().0.box_api.unwrap().allowed_signers.unwrap(), "");
    }
}

#[test]
fn a_void_line_is_announced_once_and_the_rest_roll() {
    let mut world = World::new();
    world.set("signers", Some(format!("MARK nonsense\n{SIGNER}").as_bytes()));
    let (settings, said) = world.plan();
    assert_eq!(said, ["Published", "SignerSkipped"]);
    assert!(settings.box_api.unwrap().allowed_signers.unwrap().ends_with(SIGNER));
    world.set("api", Some(b"another"));
    assert_eq!(world.plan().1, ["Published"]);
}

#[test]
fn a_file_edited_by_hand_is_put_back_under_a_new_revision() {
    let mut world = World::new();
    let before = world.plan().0;
    world.live.as_mut().unwrap().file.push_str("# edited\n");
    let after = world.plan().0;
    assert!(after.revision.unwrap().starts_with("2-") && after.cookie_keys == before.cookie_keys);
}
