"""Pictures, video and terminal output."""
