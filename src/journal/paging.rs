//! Pages of rows in the order of their age.

use super::database::{Sql, sql};
use crate::error::{Error, Result};

const MAX_PAGE_SIZE: usize = 1000;

/// Where a row stands in a listing: its time of creation, and its id.
pub(super) type Position = (i64, String);

/// The SQL for the position of `cursor`, or for the time `start` if there is none.
pub(super) fn page_start(cursor: Option<&str>, limit: usize, start: i64) -> Result<Sql> {
    if !(1..=MAX_PAGE_SIZE).contains(&limit) {
        return Err(Error::invalid_input(format!("a page has 1 to {MAX_PAGE_SIZE} entries")));
    }
    let position = cursor.map_or(Some((start, "")), |cursor| {
        let (time, id) = cursor.split_once('-').filter(|_| !cursor.contains('\0'))?;
        Some((time.parse().ok()?, id))
    });
    let (time, id) =
        position.ok_or_else(|| Error::invalid_input("the cursor is not a page's `next`"))?;
    Ok(sql!("({time}, {id})", time, id))
}

/// Returns the first `limit` entries, and the cursor of the next page. To show whether there is one, `found`
/// must have been selected with room for one more.
pub(super) fn cut_page<T>(mut found: Vec<(Position, T)>, limit: usize) -> (Vec<T>, Option<String>) {
    let has_more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| has_more).map(|((time, id), _)| format!("{time}-{id}"));
    (found.into_iter().map(|(_, entry)| entry).collect(), next)
}
