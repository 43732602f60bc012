"""The one ClusterState, which watches, lists, files and traces all fill."""
