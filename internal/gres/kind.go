package gres

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// gpuKind is what one unit of a limit or of a claim is. A field is empty where it is not known.
type gpuKind struct {
	vendor hardware.Vendor
	// model is the catalog's name for the card, and product is the driver's.
	model, product string
	// virtual is set for a vGPU, and partial for a part of a card: a MIG profile, a part in one of AMD's modes, or an unknown part.
	virtual, partial bool
	profile, mode    string
}

// withProfile makes it a MIG slice. As in the device plugin's resources, a plus becomes a dot.
func (k gpuKind) withProfile(profile string) gpuKind {
	k.partial, k.profile = true, wordOrNone(strings.ReplaceAll(strings.ToLower(profile), "+", "."))
	return k
}

// withMode makes it a part of an AMD card, unless the compute partition mode leaves the card whole.
func (k gpuKind) withMode(mode string) gpuKind {
	if mode = wordOrNone(strings.ToLower(mode)); mode != "" && mode != "spx" {
		k.partial, k.mode = true, mode
	}
	return k
}

func wordOrNone(text string) string {
	if word.MatchString(text) {
		return text
	}
	return ""
}

// exactType is the type under run-slurmd, which writes gres.conf and so can use any.
func (k gpuKind) exactType() string {
	switch {
	case !k.partial:
		return underscored(k.model)
	case k.mode != "" && k.model != "":
		return underscored(k.model) + "_" + k.mode
	}
	return k.profile
}

var underscores = strings.NewReplacer("-", "_", " ", "_")

// underscored spells a name as Slurm's AutoDetect does. A label has dashes where the name has spaces.
func underscored(name string) string { return underscores.Replace(strings.ToLower(name)) }

// commonTypes are for a card whose product is not known, where some products of its model do not have the model in their
// names: RTX 2000E Ada, RTX 4000 SFF Ada, Instinct MI325 OAM, MI350 OAM and MI355 OAM, and Arc(TM) Pro B60.
var commonTypes = map[string]string{
	"rtx-2000-ada": "rtx_2000", "rtx-4000-ada": "rtx_4000", "mi325x": "mi325", "mi350x": "mi350", "mi355x": "mi355",
	"arc-pro-b50": "b50", "arc-pro-b60": "b60",
}

// plusEnding matches what follows a profile's size where NVML has a plus, or nothing.
var plusEnding = regexp.MustCompile(`gb\..*`)

// detectedType is the type under AutoDetect, which discards a GPU unless its type is a part of the driver's name. No type always matches.
func (k gpuKind) detectedType() string {
	full := underscored(k.model)
	switch {
	case k.partial:
		return plusEnding.ReplaceAllString(k.profile, "gb")
	case k.product != "":
		product := underscored(k.product)
		candidates := append([]string{full}, shorterTypes(full)...)
		if i := slices.IndexFunc(candidates, func(t string) bool { return strings.Contains(product, t) }); i >= 0 {
			return candidates[i]
		}
		return ""
	case k.virtual && strings.Contains(full, "_"):
		// A vGPU's name runs the words together, as in RTXA6000-12Q.
		return ""
	}
	return cmp.Or(commonTypes[k.model], full)
}

// numbered matches a type that still names a model: "rtx" does not, and a job's "gpu:4000" is a count.
var numbered = regexp.MustCompile(`^[a-z].*\d\d`)

// shorterTypes returns rtx_4000 for rtx_4000_ada, a6000 for rtx_a6000, and mi355 for mi355x; the longest first.
func shorterTypes(full string) (types []string) {
	words := strings.Split(full, "_")
	for end := len(words) - 1; end > 0; end-- {
		types = append(types, strings.Join(words[:end], "_"))
	}
	types = append(append(types, words...), strings.TrimSuffix(full, "x"))
	return slices.DeleteFunc(types, func(t string) bool { return !numbered.MatchString(t) })
}
