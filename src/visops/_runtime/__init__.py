"""What operators are built on. Nothing here knows any of them."""
