package api

// PlacementAnnotation holds, as a label selector, what a Pod needs of slurmgate's Node labels.
// The relay delivers no facts while the Pod's Node does not match, so the gate stays closed.
const PlacementAnnotation = "slurmgate.io/placement"

// MaxPlacement is the longest PlacementAnnotation, in bytes.
const MaxPlacement = 4096

// FitAnnotation holds a Fit. The relay writes it.
const FitAnnotation = "slurmgate.io/node-fit"

// Fit says whether a Pod may start on its Node.
type Fit string

// The values of FitAnnotation.
const (
	// Fits is also the value of a Pod that has not been looked at.
	Fits Fit = ""
	// FitUnknown means that the Node's labels have not arrived yet.
	FitUnknown Fit = "Unknown"
	// RuledOut means that the Node has other hardware. The worker controller deletes such a Pod.
	RuledOut Fit = "RuledOut"
)
