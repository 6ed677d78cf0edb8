//! The order in which the gate gives out turns, on a simulated core.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use skep_runtime::{Layout, Shares};

/// A queue, a user, a priority, how many futures it keeps ready, and the milliseconds of each turn.
type Load = (&'static str, &'static str, i8, usize, u32);

/// The percentage of 100 simulated seconds that each load gets, when the last of them starts after `late` seconds.
fn percentages(queues: Value, loads: &[Load], late: f64) -> Vec<f64> {
    let configured = || Layout::new(&serde_json::from_value(json!({ "queues": queues })).unwrap()).unwrap();
    let layout = if queues.is_null() { Layout::default() } else { configured() };
    let path = |index: usize| layout.path(loads[index].0, loads[index].1);
    let (mut shares, mut had, mut now, mut started) = (Shares::new(1), vec![0.0; loads.len()], 0.0, 0);
    while now < late + 100.0 {
        while started < loads.len() - usize::from(now < late) {
            (0..loads[started].3).for_each(|_| shares.push(&layout, &path(started), loads[started].2, started, now));
            started += 1;
        }
        let Some(index) = shares.pop(now) else {
            now += 0.002;
            continue;
        };
        let seconds = f64::from(loads[index].4) / 1000.0;
        had[index] += if now < late { 0.0 } else { seconds };
        now += seconds;
        shares.charge(&layout, &path(index), seconds, now);
        shares.push(&layout, &path(index), loads[index].2, index, now);
    }
    had.into_iter().map(f64::round).collect()
}

#[test]
fn turns_follow_shares_caps_users_and_priorities() {
    let flat = json!({ "a": { "share": 3 }, "b": {} });
    let nested = json!({ "a": { "queues": { "x": { "share": 4 }, "y": {} } }, "b": {} });
    let capped = json!({ "a": { "share": 9, "cap": 20 }, "b": {} });
    let capped_parent = json!({ "a": { "cap": 40, "queues": { "x": {}, "y": {} } } });
    let cases: [(&str, &Value, &[Load], &[f64]); 10] = [
        (
            "any names share equally",
            &Value::Null,
            &[("a.x", "u", 0, 9, 10), ("a.y", "u", 0, 1, 5), ("b", "u", 0, 1, 5), ("c", "u", 0, 2, 20)],
            &[25.0; 4],
        ),
        ("shares hold, whoever has more to run", &flat, &[("a", "u", 0, 1, 5), ("b", "u", 0, 50, 20)], &[75.0, 25.0]),
        ("one alone gets everything", &flat, &[("b", "u", 0, 1, 5)], &[100.0]),
        (
            "children divide their parent's share",
            &nested,
            &[("a.x", "u", 0, 1, 5), ("a.y", "u", 0, 1, 5), ("b", "u", 0, 1, 5)],
            &[40.0, 10.0, 50.0],
        ),
        ("an idle share goes to its siblings", &nested, &[("a.y", "u", 0, 1, 5), ("b", "u", 0, 1, 5)], &[50.0, 50.0]),
        ("a cap holds on an idle machine", &capped, &[("a", "u", 0, 4, 5)], &[20.0]),
        ("what a cap leaves is lent", &capped, &[("a", "u", 0, 4, 5), ("b", "u", 0, 1, 5)], &[20.0, 80.0]),
        (
            "a parent's cap is for all its children",
            &capped_parent,
            &[("a.x", "u", 0, 1, 5), ("a.y", "u", 0, 1, 5)],
            &[20.0, 20.0],
        ),
        ("users share equally", &flat, &[("a", "u", 5, 30, 5), ("a", "v", 1, 1, 5)], &[50.0, 50.0]),
        ("priority orders a user's own work", &flat, &[("a", "u", 1, 1, 5), ("a", "u", 5, 1, 5)], &[0.0, 100.0]),
    ];
    for (rule, queues, loads, expected) in cases {
        assert_eq!(percentages(queues.clone(), loads, 0.0), expected, "{rule}");
    }
}

#[test]
fn a_queue_cannot_save_up_while_it_is_idle() {
    assert_eq!(percentages(Value::Null, &[("a", "u", 0, 1, 10), ("b", "u", 0, 1, 10)], 50.0), [50.0, 50.0]);
}

#[test]
fn queues_that_have_had_the_same_get_a_core_each() {
    let (layout, mut shares) = (Layout::default(), Shares::new(2));
    for queue in ["a", "a", "b", "b"] {
        shares.push(&layout, &layout.path(queue, "u"), 0, queue, 0.0);
    }
    assert_eq!([shares.pop(0.0), shares.pop(0.0)], [Some("a"), Some("b")]);
    // The core stays with the one that gives it up, for as long as the other's turn lasts.
    shares.charge(&layout, &layout.path("b", "u"), 0.001, 0.001);
    assert_eq!(shares.pop(0.001), Some("b"));
}
