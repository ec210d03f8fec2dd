// Package lifecycle is the model of a worker's life. It is pure: it knows neither Kubernetes' client nor scontrol.
//
// Observe puts a Pod and a record of Slurm's together into a Worker, which has a phase, and says whose
// the record is and whose its drain. Next looks the Worker up in one table, and returns what to do.
// The agent in each Pod and the worker controller both work that way. Survey does the controller's
// part that concerns several workers: it finds each Pod's record, and chooses whom a rollout or a fault drains.
//
//	Asleep -> Waking -> Starting -> Serving <-> Draining -> Drained -> Stopping -> Gone
//	                        \-> Failed
//
// Every action can be repeated, and the next observation asks for it again if it has failed.
// All that must outlive a crash is in the record's Comment.
package lifecycle
