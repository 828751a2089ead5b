AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Drover drains and replaces the EKS nodes of Auto Scaling groups.

Metadata:
  cfn-lint:
    config:
      # It splits the empty default of SecurityGroupIds, which the condition InVpc rules out.
      ignore_checks: [W1033]

Parameters:
  DryRun:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Log what each event would lead to, and change no instance, group or Node.
  Clusters:
    Type: String
    Default: ""
    AllowedPattern: "^([0-9A-Za-z][A-Za-z0-9_-]*(, ?[0-9A-Za-z][A-Za-z0-9_-]*)*)?$"
    ConstraintDescription: must be names of EKS clusters, separated by commas
    Description: The clusters that the stack serves, separated by commas. Empty means every one in the Region.
  SubnetIds:
    Type: String
    Default: ""
    AllowedPattern: "^(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?$"
    ConstraintDescription: must be subnet IDs, separated by commas
    Description: Private subnets from which to reach private cluster endpoints, separated by commas. Empty means no VPC.
  SecurityGroupIds:
    Type: String
    Default: ""
    AllowedPattern: "^(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?$"
    ConstraintDescription: must be security group IDs, separated by commas
    Description: The functions' security groups in those subnets, separated by commas.
  Budget:
    Type: String
    Default: "1"
    AllowedPattern: "^([0-9]{1,5}|([0-9]{1,2}|100)%)$"
    ConstraintDescription: must be a number, or a percentage such as 10%
    Description: How many members of a group may be in planned retirement at once, as a number or a percentage.
  Rebalance:
    Type: String
    Default: notify
    AllowedValues: [notify, replace]
    Description: Whether a rebalance recommendation is only recorded, or the instance replaced.
  RebalanceCap:
    Type: Number
    Default: 3
    MinValue: 1
    MaxValue: 1000
    Description: How many rebalance replacements one group may have in an hour.
  ReplacementTimeoutSeconds:
    Type: Number
    Default: 900
    MinValue: 10
    MaxValue: 86400
    Description: How long a planned retirement waits for a Ready replacement before it is undone.
  DrainTimeoutSeconds:
    Type: Number
    Default: 900
    MinValue: 30
    MaxValue: 172800
    Description: How long a blocked drain may take, and by default a scale-in.
  ScaleInTimeout:
    Type: String
    Default: ""
    AllowedPattern: "^([3-9][0-9]|[1-9][0-9]{2,4}|1[0-6][0-9]{4}|17[01][0-9]{3}|172[0-7][0-9]{2}|172800)?$"
    ConstraintDescription: must be a number of seconds from 30 to 172800, or empty
    Description: How many seconds a scale-in may take before it overrides PodDisruptionBudgets. Empty means the same as DrainTimeoutSeconds.
  MaintenanceLeadHours:
    Type: Number
    Default: 72
    MinValue: 0
    MaxValue: 2160
    Description: A node is replaced this long before its scheduled maintenance starts.
  LoadBalancerDelaySeconds:
    Type: Number
    Default: 20
    MinValue: 0
    MaxValue: 3600
    Description: How long load balancers take to notice that a Node is labelled out of them. The Node, and its pods behind a Local Service, keep serving for that long.
  StartFirst:
    Type: String
    Default: needed
    AllowedValues: [needed, always, never]
    Description: When a Deployment's new pod is started before the old one is evicted.
  FallbackDelaySeconds:
    Type: Number
    Default: 120
    MinValue: 0
    MaxValue: 86400
    Description: How long a group that has opted in must stay short of spot before it gets on-demand capacity. Below 300, a group that is tagged for cluster-autoscaler does not wait, since that would hide the shortage.
  FallbackHoldSeconds:
    Type: Number
    Default: 600
    MinValue: 1
    MaxValue: 86400
    Description: How long it keeps that capacity before spot is tried again. Each failed try doubles it.
  FallbackCap:
    Type: Number
    Default: 20
    MinValue: 0
    MaxValue: 100000
    Description: How far a group's on-demand base may rise above its owner's, in the group's capacity units.
  SweepMinutes:
    Type: Number
    Default: 2
    AllowedValues: [2, 3, 5, 10, 15, 30, 60]
    Description: How often the reconciler looks for what events have missed.
  Pools:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether Drover can make node pools. Without them the stack has no role that can create a group or a stack.
  PoolNodeRoles:
    Type: String
    Default: "*"
    AllowedPattern: ^[\w+=,.@/*?-]+$
    Description: The roles that node pools, and the groups whose maximum or on-demand base Drover changes, may run with, as a pattern for their path and name, such as eks-node-*. The default is every role, or none if Pools is false.
  GroupNodeRoles:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::[0-9]{12}:role/[\w+=.@/*?-]+(,arn:[a-z-]+:iam::[0-9]{12}:role/[\w+=.@/*?-]+)*)?$
    ConstraintDescription: must be ARNs of roles, separated by commas
    Description: More roles that adopted groups may run with, and pools may not, as ARNs separated by commas.
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[\w+=,.@/-]+)?$
    ConstraintDescription: must be the ARN of a managed policy
    Description: The permissions boundary of every role in the stack. Empty means none.
  RolePath:
    Type: String
    Default: /
    AllowedPattern: ^/([\w+=,.@-]+/)*$
    ConstraintDescription: must begin and end with a slash, such as /platform/drover/
    Description: The IAM path of the stack's roles and policies. A change replaces them, so every cluster must then be connected again.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\w-]+)?$
    ConstraintDescription: must be the ARN of a KMS key, not of an alias
    Description: Your key for the table, the queues, the topics and the logs. Its policy needs the statements in docs/permissions.md. Empty means AWS's defaults.
  ReportRetentionDays:
    Type: Number
    Default: 90
    MinValue: 1
    MaxValue: 3660
    Description: How long drover report can look back.
  Revision:
    Type: String
    Default: ""
    Description: Any text that names what is deployed. Drover does not read it; the Terraform module sets it to see when an update has rolled back.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long the functions' logs are kept.

Rules:
  VpcSettingsComeTogether:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref SubnetIds, ""], !Equals [!Ref SecurityGroupIds, ""]]
          - !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: Give both SubnetIds and SecurityGroupIds, or neither.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasGroupNodeRoles: !Not [!Equals [!Ref GroupNodeRoles, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  # Without a path the property is left out, since setting it on an existing role could replace the role.
  HasPath: !Not [!Equals [!Ref RolePath, /]]
  HasPools: !Equals [!Ref Pools, "true"]
  PassesPoolNodeRoles: !Or [!Equals [!Ref Pools, "true"], !Not [!Equals [!Ref PoolNodeRoles, "*"]]]
  HasRevision: !Not [!Equals [!Ref Revision, ""]]
  InVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  # An alarm that counts sweeps needs one in each of its periods.
  SweepsWithinAQuarterHour: !Or [!Equals [!Ref SweepMinutes, "10"], !Equals [!Ref SweepMinutes, "15"]]
  SweepsWithinAnHour: !Or [!Equals [!Ref SweepMinutes, "30"], !Equals [!Ref SweepMinutes, "60"]]

Globals:
  Function:
    # arm64 or x86_64. The Makefile builds for what this line says. It is no
    # parameter, since a deploy could then name one that was not built.
    Architectures: [arm64]
    Runtime: provided.al2023
    MemorySize: 512
    Tracing: Active
    Environment:
      Variables:
        STACK_NAME: !Ref AWS::StackName
        CLUSTERS: !Ref Clusters
        DRY_RUN: !Ref DryRun
        BUDGET: !Ref Budget
        REBALANCE: !Ref Rebalance
        REBALANCE_CAP: !Ref RebalanceCap
        DRAIN_TIMEOUT_SECONDS: !Ref DrainTimeoutSeconds
        SCALE_IN_TIMEOUT_SECONDS: !Ref ScaleInTimeout
        REPLACEMENT_TIMEOUT_SECONDS: !Ref ReplacementTimeoutSeconds
        MAINTENANCE_LEAD_HOURS: !Ref MaintenanceLeadHours
        LOAD_BALANCER_DELAY_SECONDS: !Ref LoadBalancerDelaySeconds
        START_FIRST: !Ref StartFirst
        # At this memory size a function has a third of a core, so a second thread would only spin.
        GOMAXPROCS: "1"
        # Empty means AWS. `sam local` can only set a variable that is declared.
        AWS_ENDPOINT_URL: ""

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: closed, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      # An update can add or delete only one index, and cannot change one. To list more, add to the attribute listed.
      GlobalSecondaryIndexes:
        - IndexName: by-closed
          KeySchema:
            - {AttributeName: sk, KeyType: HASH}
            - {AttributeName: closed, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [expiresAt, format, listed]}
      TimeToLiveSpecification: {AttributeName: expiresAt, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, {SSEEnabled: true}]

  # What drover report adds up. It is apart from Table, which is still scanned now and then.
  ReportTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expiresAt, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, {SSEEnabled: true}]

  # Events that EventBridge could not hand to Lambda.
  DeliveryDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeliveryDeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeliveryDeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeliveryDeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt InterruptionHandlerSpotWarning.Arn
                  - !GetAtt InterruptionHandlerReservationWarning.Arn
                  - !GetAtt InterruptionHandlerRebalance.Arn
                  - !GetAtt InterruptionHandlerStateChange.Arn
                  - !GetAtt InterruptionHandlerHealth.Arn
                  - !GetAtt InterruptionHandlerScaleIn.Arn
                  - !GetAtt InterruptionHandlerLaunchGate.Arn
                  - !GetAtt InterruptionHandlerWarmPoolExit.Arn
                  - !GetAtt ReconcilerTick.Arn
                  - !GetAtt ReconcilerZonalShift.Arn
                  - !GetAtt NotifierNews.Arn
                  - !GetAtt NotifierTick.Arn
                  - !GetAtt CapacityTrackerLaunchFailure.Arn
                  - !GetAtt CapacityTrackerRunInstances.Arn
                  - !GetAtt CapacityTrackerCreateFleet.Arn
                  - !GetAtt CapacityTrackerTick.Arn
                  - !GetAtt CatalogRefreshTick.Arn
                  - !If [HasPools, !GetAtt PoolUpdaterEndedEarly.Arn, !Ref AWS::NoValue]
                  - !If [HasPools, !GetAtt PoolUpdaterTick.Arn, !Ref AWS::NoValue]

  # Events on which a function failed, each with its error.
  FailureDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  InterruptionHandler:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Records a notice, starts its retirement and runs the first pass.
      CodeUri: .
      Handler: events.InterruptionHandler
      # Long enough to see a spot notice through alone if no execution can be started.
      Timeout: 180
      Role: !GetAtt InterruptionHandlerRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref InterruptionHandlerLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          RETIRE_NODE_ARN: !Ref RetireNode
          # A drain's heap is a few megabytes, which the default would collect many times.
          GOGC: "400"
          GOMEMLIMIT: 256MiB
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        SpotWarning:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]
        ReservationWarning:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type:
                - EC2 Capacity Reservation Instance Interruption Warning
                - EC2 Interruptible Capacity Reservation Instance Interruption Warning
        Rebalance:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance Rebalance Recommendation]
        StateChange:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                state: [running, stopping, stopped, shutting-down, terminated]
        Health:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.health]
              detail-type: [AWS Health Event]
              detail:
                service: [EC2]
                eventTypeCategory: [scheduledChange, issue]
        ScaleIn:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]
              detail:
                LifecycleHookName: [drover-drain]
        LaunchGate:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-launch Lifecycle Action]
              detail:
                LifecycleHookName: [drover-launch]
        WarmPoolExit:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance Launch Successful]
              detail:
                Origin: [WarmPool]

  InterruptionHandlerLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  InterruptionHandlerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref PassPolicy, !Ref RetirementPolicy, !Ref LaunchCheckPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt InterruptionHandlerLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn

  NodeRetirer:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Runs one pass of a retirement, or one look at a launch gate.
      CodeUri: .
      Handler: events.NodeRetirer
      Timeout: 60
      Role: !GetAtt NodeRetirerRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref NodeRetirerLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          # Spelled out, because the state machine refers to this function.
          RETIRE_NODE_ARN: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retire-node
          GOGC: "400"
          GOMEMLIMIT: 256MiB

  NodeRetirerLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  NodeRetirerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref PassPolicy, !Ref RetirementPolicy, !Ref LaunchCheckPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt NodeRetirerLogs.Arn

  Reconciler:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Sweeps for what events have missed, and carries out the CLI's requests.
      CodeUri: .
      Handler: operations.Reconciler
      Timeout: 110
      Role: !GetAtt ReconcilerRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref ReconcilerLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          RETIRE_NODE_ARN: !Ref RetireNode
          FALLBACK_DELAY_SECONDS: !Ref FallbackDelaySeconds
          FALLBACK_HOLD_SECONDS: !Ref FallbackHoldSeconds
          FALLBACK_CAP: !Ref FallbackCap
          REPORT_TABLE_NAME: !Ref ReportTable
          REPORT_RETENTION_DAYS: !Ref ReportRetentionDays
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: !Sub rate(${SweepMinutes} minutes)
            Input: '{"action": "sweep"}'
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
        # Only a hint: the sweep asks AWS for the shifts in force, since one that expires sends no event.
        ZonalShift:
          Type: EventBridgeRule
          Properties:
            Input: '{"action": "sweep"}'
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.arc-zonal-shift]

  # IAM cannot see a payload, but it can allow one alias. Invoked by this name, the reconciler only reads.
  ReconcilerReadOnly:
    Type: AWS::Lambda::Alias
    Properties:
      Name: read-only
      FunctionName: !Ref Reconciler
      FunctionVersion: $LATEST

  # With no destination, a reader's failed event cannot become a dead letter that an operator replays.
  ReconcilerReadOnlyEvents:
    Type: AWS::Lambda::EventInvokeConfig
    DependsOn: ReconcilerReadOnly
    Properties:
      FunctionName: !Ref Reconciler
      Qualifier: read-only
      MaximumRetryAttempts: 0

  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref PassPolicy, !Ref RetirementPolicy, !Ref LaunchCheckPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcilerLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action: [arc-zonal-shift:ListManagedResources, autoscaling:DescribeWarmPool, ec2:DescribeInstanceStatus, ec2:DescribeSpotInstanceRequests, ec2:DescribeSubnets]
                Resource: "*"
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Scan]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/by-closed
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt ReportTable.Arn

  NotificationTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: Drover
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # It reaches no cluster, so it stays outside any VPC.
  Notifier:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Relays Drover's events to the topic, and sums up a storm.
      CodeUri: .
      Handler: events.Notifier
      Timeout: 110
      MemorySize: 128
      Role: !GetAtt NotifierRole.Arn
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref NotifierLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          TOPIC_ARN: !Ref NotificationTopic
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        News:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [drover]
              detail:
                stack: [!Ref AWS::StackName]
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(3 minutes)
            Input: "{}"
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}

  NotifierLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  NotifierRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt NotifierLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action: [xray:PutTelemetryRecords, xray:PutTraceSegments]
                Resource: "*"
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref NotificationTopic
              - Sid: NewsOnly
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike: {"dynamodb:LeadingKeys": [news, "news#*"]}

  # Lambda makes a function's network interfaces with the function's role. The code itself is denied them.
  VpcPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: [ec2:AssignPrivateIpAddresses, ec2:CreateNetworkInterface, ec2:DeleteNetworkInterface, ec2:UnassignPrivateIpAddresses]
            Resource: "*"
            Condition:
              "Null": {"lambda:SourceFunctionArn": "false"}

  # The table, the queues and the topics use the key as their caller. The functions cannot use it themselves.
  KeyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService: [!Sub "dynamodb.${AWS::Region}.amazonaws.com", !Sub "sns.${AWS::Region}.amazonaws.com", !Sub "sqs.${AWS::Region}.amazonaws.com"]

  # In a VPC, a function that is idle for 14 days turns inactive and fails its next invocation.
  StayActive:
    Type: AWS::Events::Rule
    Condition: InVpc
    Properties:
      ScheduleExpression: rate(1 day)
      Targets:
        - {Id: handler, Arn: !GetAtt InterruptionHandler.Arn, Input: '"stay active"'}
        - {Id: retirer, Arn: !GetAtt NodeRetirer.Arn, Input: '"stay active"'}
        - {Id: waiter, Arn: !GetAtt AsgWaiter.Arn, Input: '"stay active"'}

  InterruptionHandlerStayActive:
    Type: AWS::Lambda::Permission
    Condition: InVpc
    Properties: {FunctionName: !Ref InterruptionHandler, Action: lambda:InvokeFunction, Principal: events.amazonaws.com, SourceArn: !GetAtt StayActive.Arn}

  NodeRetirerStayActive:
    Type: AWS::Lambda::Permission
    Condition: InVpc
    Properties: {FunctionName: !Ref NodeRetirer, Action: lambda:InvokeFunction, Principal: events.amazonaws.com, SourceArn: !GetAtt StayActive.Arn}

  AsgWaiterStayActive:
    Type: AWS::Lambda::Permission
    Condition: InVpc
    Properties: {FunctionName: !Ref AsgWaiter, Action: lambda:InvokeFunction, Principal: events.amazonaws.com, SourceArn: !GetAtt StayActive.Arn}

  # What only a pass needs. The handler, the retirer and the reconciler all run passes.
  PassPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ActionsWithoutResources
            Effect: Allow
            Action: autoscaling:DescribeLifecycleHooks
            Resource: "*"
          - Sid: ManagedGroupsOnly
            Effect: Allow
            Action:
              - autoscaling:CompleteLifecycleAction
              - autoscaling:EnterStandby
              - autoscaling:ExitStandby
              - autoscaling:LaunchInstances
              - autoscaling:RecordLifecycleActionHeartbeat
              - autoscaling:ResumeProcesses
              - autoscaling:SuspendProcesses
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
            Condition:
              StringEquals: {"autoscaling:ResourceTag/drover:managed": "true"}
          # LaunchInstances needs this of its caller. The functions cannot create a fleet themselves.
          - Sid: OnlyThroughAutoScaling
            Effect: Allow
            Action: ec2:CreateFleet
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*
            Condition:
              Bool: {"aws:ViaAWSService": "true"}
          # To stay away while EKS updates an adopted managed node group.
          - Effect: Allow
            Action: eks:DescribeNodegroup
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*
          - Sid: CatalogHead
            Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [catalog]}

  # What those three share with the pool updater, which starts retirements and resizes groups.
  RetirementPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ActionsWithoutResources
            Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeScalingActivities
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplateVersions
              - xray:PutTelemetryRecords
              - xray:PutTraceSegments
            Resource: "*"
          - Sid: ManagedGroupsOnly
            Effect: Allow
            Action:
              - autoscaling:SetDesiredCapacity
              - autoscaling:TerminateInstanceInAutoScalingGroup
              - autoscaling:UpdateAutoScalingGroup
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
            Condition:
              StringEquals: {"autoscaling:ResourceTag/drover:managed": "true"}
          # A roll that stops, and a launch gate, keep the console output of the instance that did not join.
          - Sid: ManagedInstancesOnly
            Effect: Allow
            Action: ec2:GetConsoleOutput
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {"aws:ResourceTag/drover:managed": "true"}
          - Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
          - Effect: Allow
            Action: [dynamodb:DeleteItem, dynamodb:PutItem, dynamodb:Query, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
            Condition:
              StringEquals: {"events:source": drover}
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retire-node

  # UpdateAutoScalingGroup, which sets a maximum or an on-demand base, tries a dry run of the group's
  # launch template as its caller. The functions cannot launch or tag an instance themselves.
  LaunchCheckPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyThroughAutoScaling
            Effect: Allow
            Action: ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*
              # A template may name a license configuration, or a group of hosts or reservations.
              - !Sub arn:${AWS::Partition}:license-manager:${AWS::Region}:*:license-configuration:*
              - !Sub arn:${AWS::Partition}:resource-groups:${AWS::Region}:*:group/*
            Condition:
              Bool: {"aws:ViaAWSService": "true"}
          - Sid: TagsOnLaunch
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
            Condition:
              StringEquals: {"ec2:CreateAction": RunInstances}
          - !If
            - PassesPoolNodeRoles
            - Sid: NodeRolesOnly
              Effect: Allow
              Action: iam:PassRole
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${PoolNodeRoles}
              Condition:
                StringEquals: {"iam:PassedToService": !Sub "ec2.${AWS::URLSuffix}"}
            - !Ref AWS::NoValue
          - !If
            - HasGroupNodeRoles
            - Sid: GroupNodeRolesOnly
              Effect: Allow
              Action: iam:PassRole
              Resource: !Split [",", !Ref GroupNodeRoles]
              Condition:
                StringEquals: {"iam:PassedToService": !Sub "ec2.${AWS::URLSuffix}"}
            - !Ref AWS::NoValue

  RetireNode:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-retire-node
      DefinitionUri: statemachines/retire-node.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        NodeRetirerArn: !GetAtt NodeRetirer.Arn
      Tracing: {Enabled: true}
      RolePath: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      Policies:
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt NodeRetirer.Arn

  AsgWaiter:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Takes one look at a group.
      CodeUri: .
      Handler: operations.AsgWaiter
      Timeout: 120
      Role: !GetAtt AsgWaiterRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref AsgWaiterLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table

  AsgWaiterLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AsgWaiterRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AsgWaiterLogs.Arn
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeScalingActivities
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplateVersions
                  - xray:PutTelemetryRecords
                  - xray:PutTraceSegments
                Resource: "*"
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - Sid: ListingsOnly
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike: {"dynamodb:LeadingKeys": ["listing#*"]}
                  "Null": {"dynamodb:LeadingKeys": "false"}

  WaitForGroup:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-wait-for-group
      DefinitionUri: statemachines/wait-for-group.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AsgWaiterArn: !GetAtt AsgWaiter.Arn
      Tracing: {Enabled: true}
      RolePath: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      Policies:
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt AsgWaiter.Arn

  CatalogRefresh:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Copies subnets every two minutes, spot prices hourly and instance types twice a day.
      CodeUri: .
      Handler: operations.CatalogRefresh
      Timeout: 110
      Role: !GetAtt CatalogRefreshRole.Arn
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref CatalogRefreshLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(2 minutes)
            Input: "{}"
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}

  CatalogRefreshLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  CatalogRefreshRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt CatalogRefreshLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action:
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeRouteTables
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                  - pricing:GetProducts
                  - xray:PutTelemetryRecords
                  - xray:PutTraceSegments
                Resource: "*"
              - Sid: CatalogOnly
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike: {"dynamodb:LeadingKeys": [catalog, "catalog#*"]}

  CapacityTracker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Marks capacity that fails to launch, answers launchers, and falls back to on-demand.
      CodeUri: .
      Handler: operations.CapacityTracker
      Timeout: 55
      Role: !GetAtt CapacityTrackerRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref CapacityTrackerLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          FALLBACK_DELAY_SECONDS: !Ref FallbackDelaySeconds
          FALLBACK_HOLD_SECONDS: !Ref FallbackHoldSeconds
          FALLBACK_CAP: !Ref FallbackCap
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        LaunchFailure:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance Launch Unsuccessful]
        RunInstances:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type: [AWS API Call via CloudTrail]
              detail:
                eventName: [RunInstances]
                errorCode: [{anything-but: [Client.DryRunOperation]}]
        # An instant fleet succeeds, and lists its failures in the response.
        CreateFleet:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.ec2]
              detail-type: [AWS API Call via CloudTrail]
              detail:
                eventName: [CreateFleet]
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"action": "fallback"}'
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}

  CapacityTrackerLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  CapacityTrackerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref LaunchCheckPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt CapacityTrackerLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeScalingActivities
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplateVersions
                  - xray:PutTelemetryRecords
                  - xray:PutTraceSegments
                Resource: "*"
              - Sid: ManagedGroupsOnly
                Effect: Allow
                Action: autoscaling:UpdateAutoScalingGroup
                Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
                Condition:
                  StringEquals: {"autoscaling:ResourceTag/drover:managed": "true"}
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  StringEquals: {"events:source": drover}
              - Sid: NoInstanceItems
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike: {"dynamodb:LeadingKeys": [catalog, "catalog#*", fallback, "group#*", mark]}
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [pause]}

  # Not the notifications' topic, so that an alarm can page and news need not.
  # CloudWatch cannot publish to a topic that is encrypted with SNS's own key.
  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event was not handled. See DeadLetters in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Metrics:
        - {Id: result, Expression: "FILL(delivery, 0) + FILL(failure, 0)"}
        - Id: delivery
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt DeliveryDeadLetters.QueueName}]}
            Stat: Maximum
            Period: 300
        - Id: failure
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt FailureDeadLetters.QueueName}]}
            Stat: Maximum
            Period: 300
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: ignore

  FailedExecutionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A retirement has given up. See FailedExecutions in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref RetireNode}]
      Statistic: Sum
      Period: 300
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  MissedDeadlineAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A node was not drained by its deadline. See MissedDeadline in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: Drover
      MetricName: Stages
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Stage, Value: DeadlineMissed}]
      Statistic: Sum
      Period: 300
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  StaleCatalogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The catalog is not being refreshed. See StaleCatalog in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Metrics:
        # A section that has never loaded has no age.
        - {Id: result, Expression: "(FILL(subnets, 999999) > 1800) + (FILL(prices, 999999) > 10800) + (FILL(types, 999999) > 86400)"}
        - Id: subnets
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Drover, MetricName: CatalogAge, Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Section, Value: subnets}]}
            Stat: Maximum
            Period: 600
        - Id: prices
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Drover, MetricName: CatalogAge, Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Section, Value: prices}]}
            Stat: Maximum
            Period: 600
        - Id: types
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Drover, MetricName: CatalogAge, Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Section, Value: types}]}
            Stat: Maximum
            Period: 600
      Threshold: 0
      EvaluationPeriods: 2
      TreatMissingData: breaching

  UnreachableClusterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The functions cannot use a cluster. See UnreachableCluster in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: Drover
      MetricName: ClustersUnreachable
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Minimum
      Period: !If [SweepsWithinAnHour, 3600, !If [SweepsWithinAQuarterHour, 900, 300]]
      Threshold: 0
      EvaluationPeriods: 2
      TreatMissingData: ignore

  FailingSweepsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Sweeps keep failing, in whole or in part. See FailingSweeps in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: Drover
      MetricName: SweepFailures
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: !If [SweepsWithinAnHour, 3600, !If [SweepsWithinAQuarterHour, 900, 300]]
      Threshold: 0
      EvaluationPeriods: 9
      DatapointsToAlarm: 3
      TreatMissingData: notBreaching

  SilentReconcilerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has read EC2 for two hours. See SilentReconciler in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: LessThanThreshold
      Metrics:
        # Where data is missing, CloudWatch would judge older periods instead, and fire hours later.
        - {Id: result, Expression: "FILL(sweeps, 0)"}
        - Id: sweeps
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Drover, MetricName: ClustersUnreachable, Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]}
            Stat: SampleCount
            Period: 3600
      Threshold: 1
      EvaluationPeriods: 2
      TreatMissingData: breaching

  ForgottenPauseAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A pause has been on for over four hours. See ForgottenPause in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: Drover
      MetricName: PauseAge
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      Threshold: 14400
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  LaunchesHeldAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A launch gate holds instances that have no usable Node. See LaunchesHeld in docs/runbook.md.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Namespace: Drover
      MetricName: LaunchesHeld
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 300
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # All Regions share one set of names.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Workload outages", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Cause} MetricName=\"WorkloadOutages\" Stack=\"${AWS::StackName}\"', 'Sum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Longest workload outage, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Cause} MetricName=\"WorkloadOutage\" Stack=\"${AWS::StackName}\"', 'Maximum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Retirements", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Cause,Outcome} MetricName=\"Retirements\" Stack=\"${AWS::StackName}\"', 'Sum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Seconds to cordon and to drain", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Cause} MetricName=\"TimeToCordoned\" Stack=\"${AWS::StackName}\"', 'Maximum')"}],
            [{"expression": "SEARCH('{Drover,Stack,Cause} MetricName=\"TimeToDrained\" Stack=\"${AWS::StackName}\"', 'Maximum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Blocked, forced and late", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["Drover", "Stages", "Stack", "${AWS::StackName}", "Stage", "EvictionBlocked"],
            ["Drover", "PodsForced", "Stack", "${AWS::StackName}"],
            ["Drover", "Stages", "Stack", "${AWS::StackName}", "Stage", "DeadlineMissed"],
            ["Drover", "Stages", "Stack", "${AWS::StackName}", "Stage", "PodsNotReady"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Events handled and recovered", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Action} MetricName=\"EventsHandled\" Stack=\"${AWS::StackName}\"', 'Sum')"}],
            [{"expression": "SEARCH('{Drover,Stack,What} MetricName=\"Recovered\" Stack=\"${AWS::StackName}\"', 'Sum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Failures", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["Drover", "PassFailures", "Stack", "${AWS::StackName}"],
            ["Drover", "SweepFailures", "Stack", "${AWS::StackName}"],
            ["AWS/States", "ExecutionsFailed", "StateMachineArn", "${RetireNode}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${InterruptionHandler}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${NodeRetirer}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Reconciler}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Dead letters and unreachable clusters", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeliveryDeadLetters.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${FailureDeadLetters.QueueName}"],
            ["Drover", "ClustersUnreachable", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Lambda throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["AWS/Lambda", "Throttles", "FunctionName", "${InterruptionHandler}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${NodeRetirer}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Reconciler}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Fallbacks to on-demand", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Action} MetricName=\"FallbackChanges\" Stack=\"${AWS::StackName}\"', 'Sum')"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Age of the catalog and of pauses, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            [{"expression": "SEARCH('{Drover,Stack,Section} MetricName=\"CatalogAge\" Stack=\"${AWS::StackName}\"', 'Maximum')"}],
            ["Drover", "PauseAge", "Stack", "${AWS::StackName}"]]}}
        ]}

  PoolUpdater:
    Type: AWS::Serverless::Function
    Condition: HasPools
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Takes the steps of a change of node pools.
      CodeUri: .
      Handler: operations.PoolUpdater
      Timeout: 180
      Role: !GetAtt PoolUpdaterRole.Arn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref PoolUpdaterLogs}
      Environment:
        Variables:
          TABLE_NAME: !Ref Table
          RETIRE_NODE_ARN: !Ref RetireNode
          # Spelled out, because the state machine refers to this function.
          UPDATE_POOLS_ARN: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-update-pools
          POOL_SERVICE_ROLE_ARN: !GetAtt PoolServiceRole.Arn
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailureDeadLetters.Arn}
      Events:
        # An abort runs no state, so the change is wound down from outside.
        EndedEarly:
          Type: EventBridgeRule
          Properties:
            Input: '{"action": "settle"}'
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [ABORTED, FAILED, TIMED_OUT]
                stateMachineArn:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-update-pools
        # Those events are best effort.
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)
            Input: '{"action": "settle"}'
            DeadLetterConfig: {Arn: !GetAtt DeliveryDeadLetters.Arn}

  PoolUpdaterLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasPools
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  PoolUpdaterRole:
    Type: AWS::IAM::Role
    Condition: HasPools
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref RetirementPolicy, !Ref LaunchCheckPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue], !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PoolUpdaterLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailureDeadLetters.Arn
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
              # So that Auto Scaling replaces no node by itself after a change of market or subnets.
              - Sid: PoolsOnly
                Effect: Allow
                Action: [autoscaling:ResumeProcesses, autoscaling:SetInstanceProtection, autoscaling:SuspendProcesses]
                Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/drover-pool-*
                Condition:
                  StringEquals: {"autoscaling:ResourceTag/drover:managed": "true"}
              - Effect: Allow
                Action: eks:DescribeAccessEntry
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*
              - Effect: Allow
                Action: [cloudformation:DescribeStackEvents, cloudformation:DescribeStacks]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/drover-pool-*
              - Sid: OnlyThroughTheServiceRole
                Effect: Allow
                Action: [cloudformation:CreateStack, cloudformation:DeleteStack, cloudformation:UpdateStack]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/drover-pool-*
                Condition:
                  StringEquals: {"cloudformation:RoleArn": !GetAtt PoolServiceRole.Arn}
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt PoolServiceRole.Arn
                Condition:
                  StringEquals: {"iam:PassedToService": cloudformation.amazonaws.com}
              - Sid: EntriesForNodesOnly
                Effect: Allow
                Action: eks:CreateAccessEntry
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
                Condition:
                  StringEquals: {"eks:accessEntryType": EC2_LINUX}
                  ArnLike: {"eks:principalArn": !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${PoolNodeRoles}"}
              # EKS asks for this with an entry of that type.
              - Effect: Allow
                Action: iam:PassRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${PoolNodeRoles}
                Condition:
                  StringEqualsIfExists: {"iam:PassedToService": [eks.amazonaws.com, !Sub "ec2.${AWS::URLSuffix}"]}
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-update-pools
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-update-pools:*

  # CloudFormation makes the pools' stacks as this role. It sticks to them, so it
  # outlives this stack: without it they could not even be deleted.
  PoolServiceRole:
    Type: AWS::IAM::Role
    Condition: HasPools
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: cloudformation.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # As the resource providers' schemas ask for them.
              - Sid: ActionsWithoutResources
                Effect: Allow
                Action: [autoscaling:Describe*, ec2:Describe*, elasticloadbalancing:DescribeTargetGroups]
                Resource: "*"
              - Effect: Allow
                Action:
                  - autoscaling:AttachLoadBalancerTargetGroups
                  - autoscaling:AttachTrafficSources
                  - autoscaling:CreateAutoScalingGroup
                  - autoscaling:CreateOrUpdateTags
                  - autoscaling:DeleteAutoScalingGroup
                  - autoscaling:DeleteLifecycleHook
                  - autoscaling:DeleteTags
                  - autoscaling:DetachLoadBalancerTargetGroups
                  - autoscaling:DetachTrafficSources
                  - autoscaling:PutLifecycleHook
                  - autoscaling:UpdateAutoScalingGroup
                Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/drover-pool-*
              - Effect: Allow
                Action: ec2:CreateLaunchTemplate
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                Condition:
                  "Null": {"aws:RequestTag/drover:pool": "false"}
              - Effect: Allow
                Action: [ec2:CreateLaunchTemplateVersion, ec2:CreateTags, ec2:DeleteLaunchTemplate, ec2:DeleteTags, ec2:RunInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                Condition:
                  "Null": {"ec2:ResourceTag/drover:pool": "false"}
              - Sid: TagsOnCreation
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
                Condition:
                  StringEquals: {"ec2:CreateAction": [CreateLaunchTemplate, RunInstances]}
              # Auto Scaling tries a dry run of the launch template as whoever gives it one. Every launch
              # needs this statement, so it takes a template, and the one above allows only a pool's.
              - Sid: OnlyFromATemplateWithIMDSv2
                Effect: Allow
                Action: ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  ArnLike: {"ec2:LaunchTemplate": !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"}
                  StringEquals: {"ec2:MetadataHttpTokens": required}
              - Sid: WhatALaunchUses
                Effect: Allow
                Action: ec2:RunInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:resource-groups:${AWS::Region}:*:group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
              - Effect: Allow
                Action:
                  - iam:AddRoleToInstanceProfile
                  - iam:CreateInstanceProfile
                  - iam:DeleteInstanceProfile
                  - iam:GetInstanceProfile
                  - iam:RemoveRoleFromInstanceProfile
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/drover-pool-*
              - Effect: Allow
                Action: iam:PassRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${PoolNodeRoles}
                Condition:
                  StringEquals: {"iam:PassedToService": !Sub "ec2.${AWS::URLSuffix}"}
              - Sid: TheAccountsFirstGroup
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/autoscaling.amazonaws.com/*
                Condition:
                  StringEquals: {"iam:AWSServiceName": autoscaling.amazonaws.com}

  UpdatePools:
    Type: AWS::Serverless::StateMachine
    Condition: HasPools
    Properties:
      Name: !Sub ${AWS::StackName}-update-pools
      DefinitionUri: statemachines/update-pools.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        PoolUpdaterArn: !GetAtt PoolUpdater.Arn
      Tracing: {Enabled: true}
      RolePath: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      Policies:
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt PoolUpdater.Arn

  # For the commands that only read. The stack attaches it to nobody.
  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ActionsWithoutResources
            Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeLaunchConfigurations
              - autoscaling:DescribeLifecycleHooks
              - autoscaling:DescribeNotificationConfigurations
              - autoscaling:DescribePolicies
              - autoscaling:DescribeScalingActivities
              - autoscaling:DescribeScheduledActions
              - autoscaling:DescribeWarmPool
              # Pools are found in the list of all stacks, which takes both.
              - cloudformation:DescribeStacks
              - cloudformation:ListStacks
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeRegions
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcEndpoints
              - eks:ListClusters
              - lambda:GetAccountSettings
            Resource: "*"
          - Effect: Allow
            Action:
              - cloudformation:ListStackResources
              - dynamodb:BatchGetItem
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:Scan
              - eks:DescribeAccessEntry
              - eks:DescribeCluster
              - eks:DescribeNodegroup
              - eks:ListAccessEntries
              - events:DescribeRule
              - events:ListTargetsByRule
              - iam:GetInstanceProfile
              - iam:GetRole
              - lambda:GetFunctionConcurrency
              - sns:ListSubscriptionsByTopic
              - sqs:GetQueueAttributes
              - ssm:GetParameter
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
              - !GetAtt Table.Arn
              - !Sub ${Table.Arn}/index/by-closed
              - !GetAtt ReportTable.Arn
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/*
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
              - !GetAtt InterruptionHandler.Arn
              - !GetAtt NodeRetirer.Arn
              - !Ref AlarmTopic
              - !GetAtt DeliveryDeadLetters.Arn
              - !GetAtt FailureDeadLetters.Arn
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Ref ReconcilerReadOnly
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService: [!Sub "dynamodb.${AWS::Region}.amazonaws.com"]
            - !Ref AWS::NoValue

  # The reader's statements, and what being on call takes. It cannot connect a cluster or adopt a group.
  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !If [HasPath, !Ref RolePath, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ActionsWithoutResources
            Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeLaunchConfigurations
              - autoscaling:DescribeLifecycleHooks
              - autoscaling:DescribeNotificationConfigurations
              - autoscaling:DescribePolicies
              - autoscaling:DescribeScalingActivities
              - autoscaling:DescribeScheduledActions
              - autoscaling:DescribeWarmPool
              # Pools are found in the list of all stacks, which takes both.
              - cloudformation:DescribeStacks
              - cloudformation:ListStacks
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeRegions
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcEndpoints
              - eks:ListClusters
              - lambda:GetAccountSettings
            Resource: "*"
          - Effect: Allow
            Action:
              - cloudformation:ListStackResources
              - dynamodb:BatchGetItem
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:Scan
              - eks:DescribeAccessEntry
              - eks:DescribeCluster
              - eks:DescribeNodegroup
              - eks:ListAccessEntries
              - events:DescribeRule
              - events:ListTargetsByRule
              - iam:GetInstanceProfile
              - iam:GetRole
              - lambda:GetFunctionConcurrency
              - sns:ListSubscriptionsByTopic
              - sqs:GetQueueAttributes
              - ssm:GetParameter
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
              - !GetAtt Table.Arn
              - !Sub ${Table.Arn}/index/by-closed
              - !GetAtt ReportTable.Arn
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/*
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
              - !GetAtt InterruptionHandler.Arn
              - !GetAtt NodeRetirer.Arn
              - !Ref AlarmTopic
              - !GetAtt DeliveryDeadLetters.Arn
              - !GetAtt FailureDeadLetters.Arn
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Ref ReconcilerReadOnly
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService: [!Sub "dynamodb.${AWS::Region}.amazonaws.com", !Sub "sqs.${AWS::Region}.amazonaws.com"]
            - !Ref AWS::NoValue
          # The reconciler and the pool updater take requests. The others get dead letters back.
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource:
              - !GetAtt CapacityTracker.Arn
              - !GetAtt CatalogRefresh.Arn
              - !GetAtt InterruptionHandler.Arn
              - !GetAtt Notifier.Arn
              - !GetAtt Reconciler.Arn
              - !If [HasPools, !GetAtt PoolUpdater.Arn, !Ref AWS::NoValue]
          - Sid: PausesAndMarksOnly
            Effect: Allow
            Action: [dynamodb:DeleteItem, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              # A mark raises a counter in the catalog's head.
              ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [catalog, history, mark, pause]}
              "Null": {"dynamodb:LeadingKeys": "false"}
          - Effect: Allow
            Action: [sqs:ChangeMessageVisibility, sqs:DeleteMessage, sqs:ReceiveMessage]
            Resource: [!GetAtt DeliveryDeadLetters.Arn, !GetAtt FailureDeadLetters.Arn]
          - Effect: Allow
            Action: [states:DescribeExecution, states:GetExecutionHistory, states:StartExecution, states:StopExecution]
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-update-pools
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-wait-for-group
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-update-pools:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-wait-for-group:*

Outputs:
  Revision:
    Condition: HasRevision
    Description: The parameter Revision.
    Value: !Ref Revision
  TableName:
    Description: The table of retirements, the instance index and capacity marks.
    Value: !Ref Table
  ReportTableName:
    Description: The table of the summaries and node-hours that drover report adds up.
    Value: !Ref ReportTable
  InterruptionHandlerRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover.
    Value: !GetAtt InterruptionHandlerRole.Arn
  NodeRetirerRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover.
    Value: !GetAtt NodeRetirerRole.Arn
  ReconcilerRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover.
    Value: !GetAtt ReconcilerRole.Arn
  ReconcilerName:
    Description: The function that sweeps, and that the CLI invokes.
    Value: !Ref Reconciler
  ReconcilerReadOnlyArn:
    Description: The alias of that function which only reads.
    Value: !Sub ${Reconciler.Arn}:read-only
  NotificationTopicArn:
    Description: The topic of retirements and alerts.
    Value: !Ref NotificationTopic
  AsgWaiterRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover-readers.
    Value: !GetAtt AsgWaiterRole.Arn
  CapacityTrackerRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover-fallback.
    Value: !GetAtt CapacityTrackerRole.Arn
  CapacityTrackerName:
    Description: The function that other launchers invoke to ask and to mark.
    Value: !Ref CapacityTracker
  CatalogRefreshName:
    Description: The function that refreshes the catalog.
    Value: !Ref CatalogRefresh
  InterruptionHandlerName:
    Description: The function that takes events.
    Value: !Ref InterruptionHandler
  NodeRetirerName:
    Description: The function that runs passes.
    Value: !Ref NodeRetirer
  RetireNodeArn:
    Description: The state machine that carries a retirement to its end.
    Value: !Ref RetireNode
  WaitForGroupArn:
    Description: The state machine that waits for a group to be usable.
    Value: !Ref WaitForGroup
  AlarmTopicArn:
    Description: The topic of the alarms. Subscribe to it.
    Value: !Ref AlarmTopic
  DashboardName:
    Description: The CloudWatch dashboard.
    Value: !Ref Dashboard
  PoolUpdaterRoleArn:
    Description: Needs an access entry in each cluster, in the Kubernetes group drover.
    Condition: HasPools
    Value: !GetAtt PoolUpdaterRole.Arn
  PoolUpdaterName:
    Description: The function that takes the steps of a change of node pools.
    Condition: HasPools
    Value: !Ref PoolUpdater
  PoolServiceRole:
    Description: The role with which CloudFormation changes the pools' stacks. It is kept when this stack is deleted.
    Condition: HasPools
    Value: !GetAtt PoolServiceRole.Arn
  UpdatePoolsArn:
    Description: The state machine that applies a plan of node pools.
    Condition: HasPools
    Value: !Ref UpdatePools
  ReaderPolicyArn:
    Description: The managed policy for the commands that only read.
    Value: !Ref ReaderPolicy
  OperatorPolicyArn:
    Description: The managed policy for every command but connect, adopt, uninstall and roll --undo.
    Value: !Ref OperatorPolicy
  DeliveryDeadLettersUrl:
    Description: Events that EventBridge could not hand to Lambda.
    Value: !Ref DeliveryDeadLetters
  FailureDeadLettersUrl:
    Description: Events on which a function failed.
    Value: !Ref FailureDeadLetters
