"""What drives the core: slots, attempts and timers, and around them the engine that makes runs durable."""
