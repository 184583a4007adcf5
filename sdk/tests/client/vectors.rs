//! Generated, awkward flags, with the answers that LaunchDarkly's Go evaluator 3.0.0 gave.

use flagkeel::{Client, Context};
use sdk_test_harness::mock::{Data, MockService};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{builder, ready};

const VECTORS: &str = include_str!("../vectors/awkward.jsonl");

#[derive(Deserialize)]
struct Vector {
    name: String,
    data: Data,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    name: String,
    flag_key: String,
    context: Context,
    value_type: String,
    default: Value,
    expect: Answer,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    value: Value,
    variation_index: Option<usize>,
    reason: Value,
}

impl Case {
    fn read(&self, client: &Client) -> Answer {
        match self.value_type.as_str() {
            "bool" => self.read_as::<bool>(client),
            "int" => self.read_as::<i64>(client),
            "double" => self.read_as::<f64>(client),
            "string" => self.read_as::<String>(client),
            _ => self.read_as::<Value>(client),
        }
    }

    fn read_as<T: DeserializeOwned + Serialize>(&self, client: &Client) -> Answer {
        let default = T::deserialize(&self.default).unwrap();
        let detail = client.variation_detail(&self.flag_key, &self.context, default);
        Answer {
            value: json!(detail.value),
            variation_index: detail.variation_index,
            reason: json!(detail.reason),
        }
    }
}

#[test]
fn every_case_gets_the_answer_of_the_go_evaluator() {
    let (mut count, mut faults) = (0, Vec::new());
    for line in VECTORS.lines() {
        let Vector { name, data, cases } = serde_json::from_str(line).unwrap();
        let mock = MockService::with_data(data);
        let client = ready(builder(&mock));
        for case in &cases {
            let (answer, expected) = (case.read(&client), &case.expect);
            let explanation = client.explain(&case.flag_key, &case.context);
            assert_eq!(json!(explanation)["reason"], answer.reason, "{explanation}");
            if answer != *expected {
                faults.push(format!(
                    "{name}, {}: {answer:?}, not {expected:?}",
                    case.name
                ));
            }
        }
        count += cases.len();
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert_eq!(count, 2400);
}
