//! Runs the application's code so that a panic in it stays out of the SDK's tasks.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

/// Calls `code`, and gives the message of its panic as the error.
pub(crate) fn call<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(describe)
}

/// Awaits `code`, and gives the message of its panic as the error.
pub(crate) async fn future<T>(code: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(code)
        .catch_unwind()
        .await
        .map_err(describe)
}

fn describe(panic: Box<dyn Any + Send>) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    let message = literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("panicked: {}", message.unwrap_or("no message"))
}
