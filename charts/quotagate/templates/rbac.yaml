{{- $enforcing := not .Values.settings.shadow }}
{{- $served := .Capabilities.APIVersions }}
{{- $karpenter := or .Values.autoscalers.karpenter ($served.Has "karpenter.sh/v1") }}
{{- $requests := $served.Has "autoscaling.x-k8s.io/v1/ProvisioningRequest" }}
{{- $clusterAutoscaler := or .Values.autoscalers.clusterAutoscaler $requests (lookup "v1" "ConfigMap" "kube-system" "cluster-autoscaler-status") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "quotagate.clusterMetadata" (list . "quotagate") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, resourcequotas]
    verbs: [list, watch]
  # What pods refer to. But for the classes, each is read only once something needs it.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [quota.koordinator.sh]
    resources: [elasticquotaprofiles]
    verbs: [list, watch]
  - apiGroups: [quotagate.io]
    resources: [flavors, quotapolicies, quotatrees]
    verbs: [list, watch]
  {{- if $karpenter }}
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  {{- end }}
  {{- if $clusterAutoscaler }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas]
    verbs: [list, watch]
  {{- end }}
  # Other projects' gangs.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, compositepodgroups, workloads]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [clusternetworktopologies]
    verbs: [list, watch]
  # The owners of pods. They are suspended and resumed, or annotated as stopped or moved.
  {{- $onOwners := ternary "[list, watch, get, patch]" "[list, watch]" $enforcing }}
  - apiGroups: [apps]
    resources: [deployments, replicasets, daemonsets, statefulsets]
    verbs: {{ $onOwners }}
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: {{ $onOwners }}
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters, daskjobs]
    verbs: {{ $onOwners }}
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: {{ $onOwners }}
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: {{ $onOwners }}
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: {{ $onOwners }}
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: {{ $onOwners }}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: {{ $onOwners }}
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs, notebooks]
    verbs: {{ $onOwners }}
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: {{ $onOwners }}
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: {{ $onOwners }}
  {{- $kinds := index .Values.settings "workload-kinds" | default list }}
  {{- if kindIs "string" $kinds }}{{ $kinds = fromYamlArray $kinds }}{{ end }}
  {{- range $kinds }}
  - apiGroups: [{{ .apiVersion | splitList "/" | first | quote }}]
    resources: [{{ .plural | default (printf "%ss" (lower .kind)) | quote }}]
    verbs: {{ $onOwners }}
  {{- end }}
  # To check the callers of routes that name pods.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if $enforcing }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- if not (has (dig "reclaim-deadline" "15m" .Values.settings | toString) (list "off" "false")) }}
  # At the reclaim deadline, a pod is deleted whatever its disruption budget says.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- if or $karpenter $clusterAutoscaler }}
  # To keep held nodes from scale-down, and for Karpenter to exclude a node by a label.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  {{- end }}
  {{- if $requests }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, create, delete]
  {{- end }}
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [elasticquotas]
    verbs: [create, delete]
  # What a QuotaTree stands for.
  - apiGroups: [quotagate.io]
    resources: [quotapolicies]
    verbs: [get, create, update, delete]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [elasticquotas, elasticquotas/status, podgroups, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups, podgroups/status]
    verbs: [patch]
  - apiGroups: [quota.koordinator.sh]
    resources: [elasticquotaprofiles]
    verbs: [patch]
  # A class's extendedResourceName is noted on it, so that quotas hold if it loses that name.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [patch]
  # Each tenant's copy of its own figures, in its namespace.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [quotagate-my-quotas, quotagate-my-usage, quotagate-my-history]
    verbs: [list, create, patch, delete]
  - apiGroups: [quotagate.io]
    resources: [quotapolicies/status, quotatrees/status]
    verbs: [patch]
  # Kubernetes cannot limit a plain create by name.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - elasticquotas.scheduling.sigs.k8s.io
      - podgroups.scheduling.sigs.k8s.io
      - elasticquotaprofiles.quota.koordinator.sh
      - flavors.quotagate.io
      - quotapolicies.quotagate.io
      - quotatrees.quotagate.io
    verbs: [get, list, watch, patch]
  # Switching off finds ours by their label.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [quotagate]
    verbs: [get, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames:
      - quotagate-bindings
      - quotagate-closed
      - quotagate-closed.koordinator-default-quota
      - quotagate-closed.koordinator-system-quota
      - quotagate-crds
      - quotagate-flavors
      - quotagate-namespaces
      - quotagate-pods
      - quotagate-pods.namespace-has-a-quota
      - quotagate-pods.pod-names-a-quota
      - quotagate-pods.pod-without-a-quota
      - quotagate-probe
      # The first build of 0.1.0 made these, and an upgrade deletes them.
      - quotagate-pods.namespace-has-a-quota-and-label-is-empty
      - quotagate-pods.pod-names-no-quota
    verbs: [create, patch, delete]
  {{- if ne (get .Values.settings "reserved-namespace" | default .Release.Namespace) .Release.Namespace }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "quotagate.clusterMetadata" (list . "quotagate") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quotagate}
subjects:
  - {kind: ServiceAccount, name: quotagate, namespace: {{ .Release.Namespace | quote }}}
{{- if $enforcing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [quotagate]
    verbs: [get, list, watch, update, patch, delete]
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [quotagate-ca]
    verbs: [get, update, patch, delete]
  # Usage records have generated names.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [quotagate]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quotagate}
subjects:
  - {kind: ServiceAccount, name: quotagate, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
