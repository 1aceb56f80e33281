# One run a day. For Kubernetes 1.33 or later. Use either this or deployment.yaml, not both.
#
#   kubectl create configmap viewtide --from-file viewtide.toml     # with state_dir = "/var/lib/viewtide"
#   kubectl create secret generic viewtide --from-env-file secrets.env     # if the config has any ${VAR}
#   kubectl apply --filename cronjob.yaml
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
  # It must support file locks. Several shards can share one volume, but need ReadWriteMany, which most default
  # storage classes lack.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: viewtide
spec:
  schedule: "0 6 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 43200
  jobTemplate:
    spec:
      # The number of shards. These two and the N of --shard must be equal, or some views never run.
      completions: 1
      parallelism: 1
      completionMode: Indexed
      # A stuck job must not block the next day's. An interrupted load continues then.
      activeDeadlineSeconds: 82800
      # Exit code 1: a view failed, or the source is not ready.
      backoffLimitPerIndex: 10
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # Bad config, or a person should look. A retry would only bill again.
          - action: FailIndex
            onExitCodes:
              containerName: viewtide
              operator: In
              values: [2, 3]
      template:
        spec:
          serviceAccountName: viewtide
          restartPolicy: Never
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
              args: [sync, --shard, $(SHARD)/1, --json, --log-format, json]
              env:
                - name: SHARD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              envFrom:
                - secretRef:
                    name: viewtide
                    optional: true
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
