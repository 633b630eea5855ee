# Push the cpu image to your registry and name it below. The secret `foretrace` holds FORETRACE_STORE (an s3:// URL),
# FORETRACE_DATABASE and the AWS_* variables. For GPUs, use the cuda image and add a limit of nvidia.com/gpu: 1.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: foretrace
spec:
  selector:
    matchLabels: {app: foretrace}
  template:
    metadata:
      labels: {app: foretrace}
    spec:
      enableServiceLinks: false # else Kubernetes sets FORETRACE_PORT to a URL
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      containers:
        - name: foretrace
          image: registry.example/foretrace:0.3.0
          envFrom: [{secretRef: {name: foretrace}}]
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 3Gi} # the service, and an audit at its budget
          startupProbe: {httpGet: {path: /health/live, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health/live, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /health/ready, port: http}, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # until the Service has stopped sending requests
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: foretrace
spec:
  selector: {app: foretrace}
  ports: [{port: 80, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: foretrace
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: foretrace}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
