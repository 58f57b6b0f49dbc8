"""Private stores: one for each principal, started when it is used."""
