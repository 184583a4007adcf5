//! A mock flag service and a contract test runner.
