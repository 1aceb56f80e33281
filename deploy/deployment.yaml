# `viewtide serve`. For Kubernetes 1.33 or later. Use either this or cronjob.yaml, not both.
#
#   kubectl create configmap viewtide --from-file viewtide.toml     # with state_dir = "/var/lib/viewtide"
#   kubectl create secret generic viewtide --from-env-file secrets.env     # if the config has any ${VAR}
#   kubectl apply --filename deployment.yaml
#   kubectl port-forward service/viewtide 9464                      # the status page
#
# An edited ConfigMap applies from the next run after it has reached the pod. An edited Secret needs a restart.
apiVersion: v1
kind: ServiceAccount
metadata:
  # Grant it the BigQuery roles through workload identity.
  name: viewtide
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: viewtide-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: v1
kind: Service
metadata:
  name: viewtide
spec:
  # Only POST /api/sync asks for a token, so do not expose this outside the cluster.
  selector: { app.kubernetes.io/name: viewtide }
  ports:
    - { name: http, port: 9464, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: viewtide
spec:
  # Two pods would fence each other off the topics, so the old one ends before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: { app.kubernetes.io/name: viewtide }
  template:
    metadata:
      labels: { app.kubernetes.io/name: viewtide }
    spec:
      serviceAccountName: viewtide
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Otherwise every start opens the state's files to the group again.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: viewtide
          # Build it from the Dockerfile, and push it to a registry of your own.
          image: registry.example.com/viewtide:0.1.0
          args: [serve, --listen, "0.0.0.0:9464", --json, --log-format, json]
          envFrom:
            - secretRef:
                name: viewtide
                optional: true
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests:
              cpu: "2"
              memory: 512Mi
            limits:
              # Twice the budget, which does not depend on the number of keys.
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # With a subPath, the pod would never see an edit.
            - { name: config, mountPath: /etc/viewtide, readOnly: true }
            - { name: state, mountPath: /var/lib/viewtide }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: viewtide
        - name: state
          persistentVolumeClaim:
            claimName: viewtide-state
        - name: tmp
          emptyDir: {}
