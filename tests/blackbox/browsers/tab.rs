//! A browser tab that can be stopped before any step of a sign-in.

use super::{assert_page, attribute};
use crate::support::*;

/// The request that a tab is about to make.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Begin,
    Login,
    Approve,
    Callback,
    Finish,
    Return,
}

#[derive(Clone)]
pub struct Tab<'a> {
    pub url: String,
    pub jar: Jar,
    pub user: &'a str,
    step: Step,
    stack: &'a Stack,
    proxy: &'a Proxy,
}

impl<'a> Tab<'a> {
    /// In a browser of its own.
    pub fn new(stack: &'a Stack, proxy: &'a Proxy, app: &Preview) -> Self {
        Self {
            url: format!("{}/", app.origin()),
            jar: Jar::default(),
            user: USER,
            step: Step::Begin,
            stack,
            proxy,
        }
    }

    /// Another tab of the same browser.
    pub fn beside(&self, url: String) -> Self {
        Self { url, step: Step::Begin, ..self.clone() }
    }

    /// Its next requests land on this replica.
    pub fn via(&mut self, proxy: &'a Proxy) -> &mut Self {
        self.proxy = proxy;
        self
    }

    /// Makes the next request, and stays where it is.
    pub async fn load(&self) -> Reply {
        let request = self.proxy.visit(&self.url).navigation();
        request.jar(&self.jar).await
    }

    /// Makes one of the requests to the proxy, and follows its redirect.
    pub async fn advance(&mut self) -> Reply {
        let (status, next) = match self.step {
            Step::Begin => (302, Step::Login),
            Step::Login => (302, Step::Approve),
            Step::Callback => (302, Step::Finish),
            Step::Finish => (303, Step::Return),
            Step::Approve | Step::Return => panic!("{:?} is no redirect of the proxy", self.step),
        };
        let reply = self.load().await;
        reply.assert_status(status).location().clone_into(&mut self.url);
        self.step = next;
        reply
    }

    pub async fn until(&mut self, step: Step) -> &mut Self {
        while self.step < step {
            if self.step == Step::Approve {
                self.url = self.stack.approve(&self.url, self.user).await;
                self.step = Step::Callback;
            } else {
                self.advance().await;
            }
        }
        self
    }

    /// Goes through the remaining steps and loads the preview.
    pub async fn signs_in(&mut self) {
        let reply = self.until(Step::Return).await.load().await;
        reply.assert_status(200);
    }

    /// Checks that the next request gets a page and no session. Returns its link to start again.
    pub async fn is_refused(&self, status: u16) -> Option<String> {
        let reply = self.load().await;
        let page = assert_page(&reply, status);
        assert!(page.to_lowercase().contains("start again"), "{page}");
        assert_eq!(reply.cookie(SESSION_COOKIE), None);
        attribute(page, "class=\"action\" href=\"")
    }
}
