//! Files whose closing brackets or trailer are written again as they grow.
