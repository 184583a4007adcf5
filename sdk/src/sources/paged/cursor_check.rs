//! A first page with no cursor is the only page, or else the pointer to the cursor is misspelt.
//! With no total, asking for that page in another size tells which.

use serde_json::Value;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum CursorCheck {
    #[default]
    NotBegun,
    /// The page had this many records, and is asked for with room for one more.
    OneMore(usize),
    /// The page had this many records, and is asked for with one fewer. It must then have a cursor.
    OneFewer(usize),
}

/// What a first page with no cursor shows.
pub(super) enum CursorFinding {
    OnlyPage,
    WrongPointer,
    AskAgain(CursorCheck),
}

impl CursorCheck {
    pub(super) fn page_size(self) -> Option<usize> {
        match self {
            Self::NotBegun => None,
            Self::OneMore(records) => Some(records + 1),
            Self::OneFewer(records) => Some(records - 1),
        }
    }

    /// The check to make if this one's request fails, since one more may be past a service's limit.
    pub(super) fn instead(self) -> Option<Self> {
        match self {
            Self::OneMore(records @ 2..) => Some(Self::OneFewer(records)),
            _ => None,
        }
    }

    pub(super) fn judge(self, body: &Value, records: usize, is_full: bool) -> CursorFinding {
        match self {
            Self::NotBegun if is_full => CursorFinding::AskAgain(Self::OneMore(records)),
            _ if is_full => CursorFinding::WrongPointer,
            // A service may cap its pages. It then sends no more, but a cursor under some name.
            Self::NotBegun | Self::OneMore(_) if records > 1 && has_text_outside_lists(body) => {
                CursorFinding::AskAgain(Self::OneFewer(records))
            }
            _ => CursorFinding::OnlyPage,
        }
    }
}

fn has_text_outside_lists(json: &Value) -> bool {
    match json {
        Value::String(text) => !text.is_empty(),
        Value::Object(members) => members.values().any(has_text_outside_lists),
        _ => false,
    }
}
