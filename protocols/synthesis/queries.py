"""What parties compute."""
