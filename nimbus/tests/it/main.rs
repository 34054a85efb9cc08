mod changes;
mod faults;
mod placement;
mod stored;
mod stores;
mod world;
