"""The running service: webhook, controller and HTTP routes."""
