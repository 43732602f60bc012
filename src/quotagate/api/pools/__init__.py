"""ElasticQuotaProfiles, which make pools of nodes."""
