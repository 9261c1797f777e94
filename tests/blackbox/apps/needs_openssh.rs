//! `ssh` to a box's `sshd`, over `CONNECT`.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Output;

use tempfile::TempDir;
use tokio::process::Command;

use crate::support::*;

/// A `ProxyCommand` that needs only bash. Its arguments are the proxy's port, the host and a token.
const CONNECT: &str = r#"
exec 3<>"/dev/tcp/127.0.0.1/$1"
printf 'CONNECT %s:22 HTTP/1.0\r\nX-BoxLite-Access-Token: %s\r\n\r\n' "$2" "$3" >&3
read -r _ status _ <&3
[ "$status" = 200 ] || { echo "refused with $status" >&2; exit 1; }
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
# ssh ends only this process. The other ends with its input.
cat <&0 >&3 &
exec cat <&3
"#;

/// Runs `sshd` on each connection, as inetd would. One key is both the host's and the user's.
fn sshd(folder: &Path) -> Server {
    // Under root, sshd insists on this folder, which its service would have made.
    std::fs::create_dir_all("/run/sshd").ok();
    let key = folder.join("key").display().to_string();
    Server::raw(move |peer| {
        let socket = peer.stream.into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        let mut sshd = Command::new("/usr/sbin/sshd")
            .args(["-i", "-e", "-f", "/dev/null", "-h", &key])
            .args(["-oStrictModes=no", "-oLogLevel=error"])
            .arg(format!("-oAuthorizedKeysFile={key}.pub"))
            .stdin(OwnedFd::from(socket.try_clone().unwrap()))
            .stdout(OwnedFd::from(socket))
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        async move { drop(sshd.wait().await) }
    })
}

async fn shell(folder: &Path, script: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(folder);
    patiently(command.kill_on_drop(true).output()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs ssh, ssh-keygen and sshd"]
async fn ssh_wakes_a_private_box_and_pipes_megabytes_through_it() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let data: Vec<_> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    std::fs::write(folder.join("data"), &data).unwrap();
    std::fs::write(folder.join("connect"), CONNECT).unwrap();
    let made = shell(folder, "ssh-keygen -q -t ed25519 -N '' -f key").await;
    assert!(made.status.success(), "{made:?}");

    let stack = Stack::start();
    let app = stack.add_box().private(22, sshd(folder));
    let proxy = stack.proxy().start().await;
    app.sandbox.stop().await;
    let ssh = async |token: &str| {
        let script = format!(
            "ssh -F none -i key -oIdentityAgent=none -oBatchMode=yes -oStrictHostKeyChecking=no \
             -oUserKnownHostsFile=known -oProxyCommand='bash connect {} %h {token}' {} \
             'cat; exit 7' <data",
            proxy.port, app.host,
        );
        let output = shell(folder, &script).await;
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        (output.status.code(), output.stdout, said)
    };

    let (_, _, said) = ssh("wrong").await;
    assert!(said.contains("refused with 401"), "{said}");
    assert!(!app.sandbox.is_running());

    let (code, echoed, said) = ssh(&app.token).await;
    assert_eq!(code, Some(7), "{said}");
    assert!(echoed.ends_with(&data));
}
