# One campaign as a Kubernetes Indexed Job, with the image from the Containerfile beside this.
#
#   kubectl create secret generic oraclefuzz-s3 --from-literal=AWS_ACCESS_KEY_ID=… \
#       --from-literal=AWS_SECRET_ACCESS_KEY=… --from-literal=AWS_REGION=…
#   kubectl apply --filename job.yaml
#   cargo oraclefuzz merge parse --shared s3://my-bucket/fuzz
apiVersion: batch/v1
kind: Job
metadata:
  name: oraclefuzz
spec:
  # The node's name and seed come from JOB_COMPLETION_INDEX.
  completionMode: Indexed
  completions: 16
  parallelism: 16
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      # Being pre-empted is no failure.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
      containers:
        - name: fuzz
          image: registry.example.com/fuzz-parse
          # With --exit-zero, a finding does not make the Job retry.
          args: [run, parse, --work-dir, /work, --shared, "s3://my-bucket/fuzz", --time, 1h, --jobs, "2", --exit-zero]
          envFrom:
            - secretRef:
                name: oraclefuzz-s3
          resources:
            requests: { cpu: "2", memory: 5Gi }
            limits: { memory: 5Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - name: work
          emptyDir: { sizeLimit: 2Gi }
