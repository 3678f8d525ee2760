//! The fake service.

mod fake_model;
mod fake_service;
