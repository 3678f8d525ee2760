//! Decodes the rows of either database into structs.

use sqlx::Row as _;

use super::sql::Sql;

pub(in crate::journal) enum Row {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteRow),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgRow),
}

/// A column's value, or a struct of several. Sqlx's own derive would compile both drivers a second time.
pub(in crate::journal) trait FromRow: Sized + Send + 'static {
    /// What is selected for a field called `name`.
    fn columns(name: &'static str) -> Sql;

    fn decode(row: &Row, name: &str) -> sqlx::Result<Self>;
}

/// Declares a struct that is selected and decoded as a whole. Each field is the column of its name, or the
/// [`Sql`] after its `=`, or another such struct.
macro_rules! row {
    ($(#[$rule:meta])* $scope:vis struct $name:ident {
        $($(#[$doc:meta])* $field:ident: $type:ty $(= $sql:expr)?),* $(,)?
    }) => {
        $(#[$rule])*
        $scope struct $name { $($(#[$doc])* $scope $field: $type),* }

        const _: () = {
            use $crate::journal::database::{FromRow, Row, Sql};

            impl FromRow for $name {
                fn columns(_: &str) -> Sql {
                    Sql::join([$(row!(@column $field: $type $(= $sql)?)),*], ", ")
                }

                fn decode(row: &Row, _: &str) -> sqlx::Result<Self> {
                    Ok(Self { $($field: <$type>::decode(row, stringify!($field))?),* })
                }
            }
        };
    };
    (@column $field:ident: $type:ty) => { <$type>::columns(stringify!($field)) };
    (@column $field:ident: $type:ty = $sql:expr) => { Sql::join([$sql, Sql::text(stringify!($field))], " AS ") };
}
pub(in crate::journal) use row;

/// Declares the types of columns, and what follows a column's name when it is selected.
macro_rules! column_types {
    ($($type:ty: $test:literal),*) => {$(
        impl FromRow for $type {
            fn columns(name: &'static str) -> Sql {
                Sql::join([name, $test, " AS ", name].map(Sql::text), "")
            }

            fn decode(row: &Row, name: &str) -> sqlx::Result<Self> {
                match row {
                    #[cfg(feature = "sqlite")]
                    Row::Sqlite(row) => row.try_get_unchecked(name),
                    #[cfg(feature = "postgres")]
                    Row::Postgres(row) => row.try_get(name),
                }
            }
        }
    )*};
}

// A flag is stored as a number.
column_types!(String: "", Option<String>: "", i64: "", Option<i64>: "", bool: " <> 0");
