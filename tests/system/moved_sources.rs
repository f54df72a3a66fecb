//! Sources that move to another disk, node or mount.
