"""Evidence and decisions for many calls, batched. `web` and `ray` put one `Service` on the network."""
