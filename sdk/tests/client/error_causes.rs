//! What `source()` gives for each error.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::panic::{RefUnwindSafe, UnwindSafe};

use flagkeel::sources::{Attempt, Files, Polling, Source, SourceError};
use flagkeel::stores::read_cache_file;
use flagkeel::{Client, ConfigError, DataSystem, Events, reqwest};
use sdk_test_harness::mock::{Endpoint, Fault};

use crate::support::{PATIENCE, builder, no_flags, ready, service, user};

/// The first `E` behind `error`.
#[track_caller]
fn cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> &'a E {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let found = causes.find_map(<dyn Error>::downcast_ref);
    found.unwrap_or_else(|| panic!("no {} behind: {error}", std::any::type_name::<E>()))
}

#[test]
fn a_missing_file_is_the_cause_however_it_was_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("none.json");
    let errors: [Box<dyn Error>; 3] = [
        Client::from_file(&path).unwrap_err().into(),
        Files::new(&path).check().unwrap_err().into(),
        read_cache_file(&path).unwrap_err().into(),
    ];
    for error in errors {
        assert_eq!(cause::<io::Error>(&*error).kind(), ErrorKind::NotFound);
    }
}

#[test]
fn a_bad_setting_keeps_its_cause_when_its_component_is_named() {
    fn can_cross_a_panic(_: &(impl UnwindSafe + RefUnwindSafe + Eq)) {}

    let error: ConfigError = builder(&service()).base_url("relay").start().unwrap_err();
    assert!(error.to_string().starts_with("initializer 1"), "{error}");
    let cause = error.source().unwrap().to_string();
    assert_eq!(cause, "relative URL without a base");
    can_cross_a_panic(&error);
}

#[test]
fn a_wait_that_fails_leads_to_the_library_s_error() {
    let failure = |fault| {
        let mock = service();
        mock.fault(Endpoint::Poll, fault);
        let sources = DataSystem::custom().initializer(Polling::new());
        let client = builder(&mock).data_system(sources).start().unwrap();
        client.ready_blocking(PATIENCE).unwrap_err()
    };
    assert!(
        cause::<reqwest::Error>(&failure(Fault::reset()))
            .url()
            .is_none()
    );
    assert!(cause::<serde_json::Error>(&failure(Fault::status(200).body("{"))).is_eof());
}

#[test]
fn a_custom_source_s_own_error_can_be_had_back() {
    struct Denied;

    impl Source for Denied {
        fn name(&self) -> &str {
            "denied"
        }

        async fn run(&self, _: &Attempt) -> Result<(), SourceError> {
            let error = io::Error::new(ErrorKind::PermissionDenied, "password hunter2");
            Err(SourceError::terminal("denied").caused_by(error))
        }
    }

    let builder = builder(&service()).data_system(DataSystem::custom().synchronizer(Denied));
    let client = builder.start().unwrap();
    let error = client.ready_blocking(PATIENCE).unwrap_err();
    let kind = cause::<io::Error>(&error).kind();
    assert_eq!(kind, ErrorKind::PermissionDenied);
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn a_failed_flush_leads_to_the_response() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(403));
    let client = ready(builder(&mock).data_system(no_flags()).events(Events::new()));
    client.identify(&user());
    let error = client.flush_blocking().unwrap_err();
    assert_eq!(cause::<SourceError>(&error).status_code(), Some(403));
}
