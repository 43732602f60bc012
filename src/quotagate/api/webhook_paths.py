"""The path of each webhook. A secret phrase follows it."""

PODS_PATH = "/pods"
OPEN_PODS_PATH = "/pods-open"
FINAL_CHECK_PATH = "/final-check"
QUOTA_DEFAULTS_PATH = "/quota-defaults"
QUOTA_RULES_PATH = "/quota-rules"
POLICY_RULES_PATH = "/policy-rules"
