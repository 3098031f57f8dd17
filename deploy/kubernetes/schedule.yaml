# Submits daskjob.yaml every night, and again if it fails or is evicted.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dsil
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: dsil-submitter
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: job, configMap: {name: dsil-job}}
          # A container per step, since kubectl's images often have no shell.
          initContainers:
            - name: submit
              image: kubectl
              # The last run's pods must be gone first: the operator would take them for its own.
              command: [kubectl, replace, --force, --cascade=foreground, -f, /job/daskjob.yaml]
              volumeMounts:
                - {name: job, mountPath: /job, readOnly: true}
              resources: &resources
                requests: {cpu: 10m, memory: 128Mi}
                limits: {memory: 128Mi}
              securityContext: &security
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
            - name: start
              image: kubectl
              command: [kubectl, wait, daskjob/dsil, --timeout=1h]
              args: ["--for=jsonpath={.status.startTime}"]
              resources: *resources
              securityContext: *security
            # The operator never ends a DaskJob whose runner is evicted, but the runner's log ends.
            - name: follow
              image: kubectl
              command: [kubectl, logs, --follow, pod/dsil-runner]
              resources: *resources
              securityContext: *security
          containers:
            - name: release
              image: kubectl
              command: [kubectl, delete, daskworkergroup/dsil-default, --ignore-not-found]
              args: [--wait=false]
              resources: *resources
              securityContext: *security
            - name: verdict
              image: kubectl
              command: [kubectl, wait, daskjob/dsil, --timeout=2m]
              args: ["--for=jsonpath={.status.jobStatus}=Successful"]
              resources: *resources
              securityContext: *security
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dsil-submitter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dsil-submitter
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create] # cannot be limited by name
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    resourceNames: [dsil]
    verbs: [get, list, watch, delete]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskworkergroups]
    resourceNames: [dsil-default]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods, pods/log]
    resourceNames: [dsil-runner]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dsil-submitter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dsil-submitter}
subjects:
  - {kind: ServiceAccount, name: dsil-submitter}
