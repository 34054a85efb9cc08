mod changes;
mod faults;
mod placement;
mod scaling;
mod stored;
mod stores;
mod world;
