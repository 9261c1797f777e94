//! What a browser says about why it sends a request.

use http::request::Parts;
use http::{HeaderValue, Method};

#[derive(Clone, Copy, Debug, Default)]
pub struct Fetch {
    pub has_metadata: bool,
    /// The answer will be shown as a page, whatever the method.
    pub loads_page: bool,
    pub is_navigation: bool,
    pub destination: Destination,
    pub initiator: Initiator,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Destination {
    #[default]
    Other,
    Document,
    Frame,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Initiator {
    #[default]
    Unstated,
    /// A typed address or a bookmark.
    User,
    SameOrigin,
    OtherOrigin,
}

impl Fetch {
    pub fn of(request: &Parts) -> Self {
        let mut fetch = Self::default();
        let mut accepts_html = false;
        for (name, value) in &request.headers {
            match (name.as_str(), value.as_bytes()) {
                ("sec-fetch-mode", mode) => fetch.loads_page = mode == b"navigate",
                ("sec-fetch-dest", b"document") => fetch.destination = Destination::Document,
                ("sec-fetch-dest", b"iframe" | b"frame") => fetch.destination = Destination::Frame,
                ("sec-fetch-site", b"none") => fetch.initiator = Initiator::User,
                ("sec-fetch-site", b"same-origin") => fetch.initiator = Initiator::SameOrigin,
                ("sec-fetch-site", _) => fetch.initiator = Initiator::OtherOrigin,
                ("sec-fetch-dest" | "sec-fetch-user", _) => {}
                ("accept", _) => {
                    accepts_html |= contains(value, "text/html");
                    continue;
                }
                _ => continue,
            }
            fetch.has_metadata = true;
        }
        fetch.loads_page |= accepts_html && !fetch.has_metadata;
        fetch.is_navigation =
            fetch.loads_page && matches!(request.method, Method::GET | Method::HEAD);
        fetch
    }
}

pub fn contains(value: &HeaderValue, text: &str) -> bool {
    value.as_bytes().windows(text.len()).any(|window| window == text.as_bytes())
}
