//! Three brokers with three replicas, while brokers restart, die or freeze.
