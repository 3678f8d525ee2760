//! SQL that both databases take. Only text from this crate's source becomes part of a statement, and
//! everything else is a bound parameter (invariant 10).

use std::sync::Arc;
use std::time::Duration;

/// About a century, so that adding it to a time cannot overflow.
const MAX_MILLIS: i64 = 3_000_000_000_000;

/// Makes [`Sql`] as `format!` makes a string: `sql!("id = {id} AND {more}", id = self.id, more)`. An
/// argument is a value to bind, or more `Sql`. The compiler checks the names.
///
/// These names need no argument: `{account}`, `{now}` for the database's time in milliseconds, and
/// `{bytewise}` and `{skip_locked}`, which only Postgres has to be told.
macro_rules! sql {
    ($text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        #[allow(unused_imports, reason = "a statement may have no arguments")]
        use $crate::journal::database::ToSql as _;
        // Through `concat!` a name cannot capture a variable, so a misspelt one does not compile.
        let _ = format_args!(
            concat!($text, "{account}{now}{bytewise}{skip_locked}"),
            account = 0, now = 0, bytewise = 0, skip_locked = 0, $($name = 0),*
        );
        let arguments = [$((stringify!($name), sql!(@argument $name $($value)?).to_sql())),*];
        $crate::journal::database::Sql::fill($text, &arguments)
    }};
    (@argument $name:ident) => { $name };
    (@argument $name:ident $value:expr) => { $value };
}
pub(in crate::journal) use sql;

/// A statement, or a part of one.
#[derive(Clone, Default)]
pub(in crate::journal) struct Sql(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(&'static str),
    /// A name that needs no argument.
    Word(&'static str),
    Bound(Value),
    /// A JSON array of texts.
    List(Value),
}

#[derive(Clone)]
pub(super) enum Value {
    Text(Option<Arc<str>>),
    Integer(i64),
}

impl Sql {
    pub(in crate::journal) fn text(text: &'static str) -> Self {
        Self(vec![Piece::Text(text)])
    }

    pub(in crate::journal) fn join(
        parts: impl IntoIterator<Item = Self>,
        glue: &'static str,
    ) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
        Self(parts.join(&Piece::Text(glue)))
    }

    /// Use [`sql!`], which checks the names.
    pub(in crate::journal) fn fill(template: &'static str, arguments: &[(&str, Self)]) -> Self {
        let mut pieces = Vec::new();
        // Every second part was between braces.
        for (index, part) in template.split(['{', '}']).enumerate() {
            if index % 2 == 0 {
                pieces.push(Piece::Text(part));
            } else if let Some((_, argument)) = arguments.iter().find(|(name, _)| *name == part) {
                pieces.extend_from_slice(&argument.0);
            } else {
                pieces.push(Piece::Word(part));
            }
        }
        Self(pieces)
    }

    /// Returns the statement's text, and the values of its parameters `$1`, `$2` and so on.
    pub(super) fn render(&self, is_postgres: bool, account: &Arc<str>) -> (String, Vec<Value>) {
        let mut text = String::new();
        let mut values = Vec::new();
        let in_list = spelling("list", is_postgres);
        let mut bind = |value| {
            values.push(value);
            format!("${}", values.len())
        };
        for piece in &self.0 {
            match piece {
                Piece::Text(part) => text += part,
                Piece::Bound(value) => text += &bind(value.clone()),
                Piece::List(json) => text += &in_list.replace('?', &bind(json.clone())),
                Piece::Word("account") => text += &bind(Value::Text(Some(Arc::clone(account)))),
                Piece::Word(word) => text += spelling(word, is_postgres),
            }
        }
        (text, values)
    }
}

fn spelling(word: &str, is_postgres: bool) -> &'static str {
    match (word, is_postgres) {
        // `now()` would give the transaction's start, which is stale after a wait for a lock.
        ("now", true) => "CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT)",
        ("now", false) => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        ("list", true) => "SELECT json_array_elements_text(?::json)",
        ("list", false) => "SELECT value FROM json_each(?)",
        ("bytewise", true) => "COLLATE \"C\"",
        ("skip_locked", true) => "FOR NO KEY UPDATE SKIP LOCKED",
        _ => "",
    }
}

/// What can be an argument of [`sql!`].
pub(in crate::journal) trait ToSql {
    fn to_sql(&self) -> Sql;
}

impl ToSql for Sql {
    fn to_sql(&self) -> Sql {
        self.clone()
    }
}

/// Declares how each type is bound.
macro_rules! bound_as {
    ($($type:ty: |$this:ident| $kind:ident($value:expr);)*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> Sql {
                let $this = self;
                Sql(vec![Piece::$kind($value)])
            }
        }
    )*};
}

bound_as! {
    str: |text| Bound(Value::Text(Some(text.into())));
    Option<String>: |text| Bound(Value::Text(text.as_deref().map(Into::into)));
    serde_json::Value: |json| Bound(Value::Text((!json.is_null()).then(|| json.to_string().into())));
    bool: |flag| Bound(Value::Integer((*flag).into()));
    i64: |number| Bound(Value::Integer(*number));
    u32: |number| Bound(Value::Integer((*number).into()));
    usize: |number| Bound(Value::Integer((*number).try_into().unwrap_or(i64::MAX)));
    Duration: |time| Bound(Value::Integer(time.as_millis().try_into().unwrap_or(MAX_MILLIS).min(MAX_MILLIS)));
    // For `IN ({list})`.
    [String]: |texts| List(Value::Text(Some(serde_json::json!(texts).to_string().into())));
}
