join {{.APIServerEndpoint}} {{.BootstrapTokenID}}.{{.BootstrapTokenSecret}} {{.NodeGroup}} {{.NodeLabels}} {{.Taints}}
