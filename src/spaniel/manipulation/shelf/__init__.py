"""Taking one book from a crowded shelf."""
