//! Catches the failure of a property, whether it is returned or is a panic, and says where it arose.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};

use oraclefuzz::{Evidence, Judgement};
use oraclefuzz_cases::{Verdict, choices};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The place and the message of the case's last panic.
    static LAST_PANIC: RefCell<Option<Failure>> = const { RefCell::new(None) };
    /// Whether that panic began while the value was being generated.
    static WAS_GENERATING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Debug)]
pub struct Failure {
    message: String,
    /// `FILE:LINE` of the failed assertion or the panic.
    place: Option<String>,
}

/// Notes the panics of a case, and passes all others on.
pub fn hook_panics() {
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            return earlier(info);
        }
        let payload = info.payload();
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("(a panic whose payload is not text)");
        let place = info.location().map(|at| format!("{}:{}", at.file(), at.line()));
        LAST_PANIC.set(Some(Failure { message: message.to_owned(), place }));
        WAS_GENERATING.set(choices::is_choosing());
    }));
}

/// Runs `case`. Returns whether it was accepted, or else how it failed.
pub fn catch(case: impl FnOnce() -> Verdict) -> Result<bool, Failure> {
    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(case));
    IS_CATCHING.set(false);
    let (last_panic, was_generating) = (LAST_PANIC.take(), WAS_GENERATING.take());
    match outcome {
        Ok(Verdict::Passed) => Ok(true),
        Ok(Verdict::Rejected) => Ok(false),
        // bolero catches a panic itself, and returns its message.
        Ok(Verdict::Failed(message)) => {
            Err(last_panic.filter(|it| it.message == message).unwrap_or_else(|| returned(message)))
        }
        Err(_) => {
            let unseen = || Failure { message: "it panicked".to_owned(), place: None };
            let mut failure = last_panic.unwrap_or_else(unseen);
            failure
                .message
                .insert_str(0, if was_generating { "its generator panicked: " } else { "" });
            Err(failure)
        }
    }
}

/// Returns the failure for a returned `message`. proptest's assertions end theirs with ` at FILE:LINE`.
fn returned(message: String) -> Failure {
    let is_place =
        |text: &str| text.rsplit_once(".rs:").is_some_and(|(_, line)| line.parse::<u32>().is_ok());
    match message.rsplit_once(" at ").filter(|(_, place)| is_place(place)) {
        Some((message, place)) => Failure { message: message.into(), place: Some(place.into()) },
        None => Failure { message, place: None },
    }
}

/// The judgement of one case, which fails if there is a failure.
#[derive(Debug)]
pub struct Broken(pub Option<Failure>);

impl Judgement for Broken {
    fn verdict(&self) -> oraclefuzz::Verdict {
        self.0.is_none().into()
    }

    fn explain(&self, evidence: &mut Evidence) {
        let Some(Failure { message, place }) = &self.0 else { return };
        evidence.note("message", message);
        if let Some(place) = place {
            evidence.note("failed at", place);
        }
    }
}
