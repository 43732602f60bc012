"""What we tell autoscalers."""
