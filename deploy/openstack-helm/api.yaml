---
# More overrides for the nova chart: nova-holistic-api, its entry in the catalog, and
# Nova's vendordata. It runs from the scheduler's image.
holistic:
  # Required, and the same at each upgrade. From: openssl rand -hex 32
  locality_secret: null
  replicas: 2
endpoints:
  holistic:
    name: holistic
    hosts:
      default: nova-holistic-api
    host_fqdn_override:
      default: null
      # For users outside the cluster, once your gateway has a route to the Service:
      # public: holistic.example.org
    path:
      default: null
    scheme:
      default: http
    port:
      api:
        default: 8790
conf:
  nova:
    api:
      vendordata_providers: StaticJSON,DynamicJSON
      vendordata_dynamic_targets: holistic@http://nova-holistic-api:8790/v1/vendordata
    vendordata_dynamic_auth:
      auth_section: service_user
extraObjects:
  holistic_api: |
    {{- $port := tuple "holistic" "internal" "api" . | include "helm-toolkit.endpoints.endpoint_port_lookup" }}
    {{- $secret := required "Set holistic.locality_secret, from: openssl rand -hex 32" .Values.holistic.locality_secret }}
    {{- $conf := printf "[holistic_api]\nlocality_secret = %s\nbind_host = 0.0.0.0\nbind_port = %s\n" $secret $port }}
    {{- $labels := tuple . "nova" "holistic-api" | include "helm-toolkit.snippets.kubernetes_metadata_labels" }}
    {{- $snippets := append .Values.pod.etcSources.nova_api_osapi (dict "secret" (dict "name" "nova-holistic-api")) }}
    {{- if .Values.manifests.secret_ks_etc }}
    {{- $snippets = append $snippets (dict "secret" (dict "name" "nova-ks-etc")) }}
    {{- end }}
    {{- $ca := .Values.secrets.tls.ca }}
    apiVersion: v1
    kind: Secret
    metadata:
      name: nova-holistic-api
    data:
      holistic-api.conf: {{ b64enc $conf }}
    ---
    apiVersion: v1
    kind: Service
    metadata:
      name: {{ tuple "holistic" "internal" . | include "helm-toolkit.endpoints.hostname_short_endpoint_lookup" }}
    spec:
      ports:
        - {name: api, port: {{ $port }}}
      selector: {{- nindent 4 $labels }}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: nova-holistic-api
      labels: {{- nindent 4 $labels }}
    spec:
      replicas: {{ .Values.holistic.replicas }}
      selector:
        matchLabels: {{- nindent 6 $labels }}
      template:
        metadata:
          labels: {{- nindent 8 $labels }}
          annotations:
            configmap-etc-hash: {{ tuple "configmap-etc.yaml" . | include "helm-toolkit.utils.hash" }}
            holistic-api-hash: {{ sha256sum $conf }}
        spec:
          # For its image pull secrets. The API asks nothing of Kubernetes.
          serviceAccountName: nova-scheduler
          automountServiceAccountToken: false
          {{- dict "envAll" . "application" "nova" | include "helm-toolkit.snippets.kubernetes_pod_security_context" | nindent 6 }}
          affinity: {{- tuple . "nova" "holistic-api" | include "helm-toolkit.snippets.kubernetes_pod_anti_affinity" | nindent 8 }}
          nodeSelector:
            {{ .Values.labels.osapi.node_selector_key }}: {{ .Values.labels.osapi.node_selector_value }}
          {{- if .Values.pod.tolerations.nova.enabled }}
          {{- tuple . "nova" | include "helm-toolkit.snippets.kubernetes_tolerations" | nindent 6 }}
          {{- end }}
          containers:
            - name: nova-holistic-api
              {{- tuple . "nova_scheduler" | include "helm-toolkit.snippets.image" | nindent 10 }}
              {{- dict "envAll" . "application" "nova" "container" "nova_scheduler" | include "helm-toolkit.snippets.kubernetes_container_security_context" | nindent 10 }}
              command: [nova-holistic-api, --config-file, /etc/nova/nova.conf, --config-dir, /etc/nova/nova.conf.d]
              {{- if $ca }}
              env:
                - {name: REQUESTS_CA_BUNDLE, value: /etc/ssl/certs/openstack-helm.crt}
              {{- end }}
              ports:
                - {name: api, containerPort: {{ $port }}}
              readinessProbe:
                httpGet: {path: /, port: api}
              volumeMounts:
                - {name: pod-tmp, mountPath: /tmp}
                - {name: nova-etc, mountPath: /etc/nova/nova.conf, subPath: nova.conf, readOnly: true}
                - {name: nova-etc, mountPath: /etc/nova/policy.yaml, subPath: policy.yaml, readOnly: true}
                {{- with .Values.conf.nova.DEFAULT.log_config_append }}
                - {name: nova-etc, mountPath: {{ . }}, subPath: {{ base . }}, readOnly: true}
                {{- end }}
                - {name: nova-etc-snippets, mountPath: /etc/nova/nova.conf.d, readOnly: true}
                {{- dict "enabled" (not (empty $ca)) "name" $ca | include "helm-toolkit.snippets.tls_volume_mount" | nindent 12 }}
                {{- dict "enabled" .Values.tls.oslo_messaging "name" "client-certs" "path" "/etc/rabbitmq/certs" | include "helm-toolkit.snippets.tls_volume_mount" | nindent 12 }}
          volumes:
            - {name: pod-tmp, emptyDir: {}}
            - {name: nova-etc, secret: {secretName: nova-etc, defaultMode: 0444}}
            - {name: nova-etc-snippets, projected: {sources: {{ toJson $snippets }}}}
            {{- dict "enabled" (not (empty $ca)) "name" $ca | include "helm-toolkit.snippets.tls_volume" | nindent 8 }}
            {{- dict "enabled" .Values.tls.oslo_messaging "name" "client-certs" "secretName" .Values.secrets.tls.client.nova | include "helm-toolkit.snippets.tls_volume" | nindent 8 }}
  holistic_catalog: |
    {{- /* The jobs look their tolerations up under the service's name. */}}
    {{- $_ := set .Values.pod.tolerations "holistic" .Values.pod.tolerations.nova }}
    {{- $job := dict "envAll" . "serviceName" "holistic" "serviceTypes" (tuple "holistic") "configMapBin" "nova-bin" "tlsSecret" .Values.secrets.tls.ca "tolerationsEnabled" .Values.pod.tolerations.nova.enabled }}
    {{- $hook := "post-install,post-upgrade" }}
    {{- $_ := set $job "jobAnnotations" (dict "helm.sh/hook" $hook "helm.sh/hook-weight" "1") }}
    {{ include "helm-toolkit.manifests.job_ks_service" $job }}
    {{- $_ := set $job "jobAnnotations" (dict "helm.sh/hook" $hook "helm.sh/hook-weight" "2") }}
    {{ include "helm-toolkit.manifests.job_ks_endpoints" $job }}
