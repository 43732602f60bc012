"""ElasticQuotas: reading, defaults, rules and status."""
