"""How well models are chosen: single picks, recovery through the daemon, and fine-tuning."""
