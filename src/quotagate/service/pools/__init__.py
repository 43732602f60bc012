"""Node pools: ElasticQuotaProfiles, the root quotas that they make, and their pods."""
