"""Works out what an item holds once some of its writes are undone, and checks that."""
