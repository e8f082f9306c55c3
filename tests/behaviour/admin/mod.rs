mod big_keys;
mod client;
mod command;
mod config;
mod info;
mod manual;
mod observers;
