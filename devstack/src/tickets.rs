//! Short-lived values that can be claimed once: handoff tickets and authorization codes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::secret;

pub(crate) struct Tickets<T> {
    lifetime: Duration,
    issued: Mutex<HashMap<String, (Instant, T)>>,
}

impl<T> Tickets<T> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, issued: Mutex::default() }
    }

    pub fn issue(&self, value: T, now: Instant) -> String {
        let ticket = secret::random();
        let mut issued = self.issued.lock();
        issued.retain(|_, (expiry, _)| now <= *expiry);
        issued.insert(ticket.clone(), (now + self.lifetime, value));
        ticket
    }

    pub fn redeem(&self, ticket: &str, now: Instant) -> Option<T> {
        let (expiry, value) = self.issued.lock().remove(ticket)?;
        (now <= expiry).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_once_and_only_within_its_lifetime() {
        let (tickets, now) = (Tickets::new(Duration::from_secs(30)), Instant::now());
        let (early, late) = (tickets.issue(1, now), tickets.issue(2, now));
        assert_eq!(tickets.redeem(&early, now + Duration::from_secs(30)), Some(1));
        assert_eq!(tickets.redeem(&early, now), None);
        assert_eq!(tickets.redeem(&late, now + Duration::from_secs(31)), None);
    }
}
