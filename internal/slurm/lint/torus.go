package lint

import "go.yaml.in/yaml/v3"

// extent is a size or a place in a torus.
type extent [3]int

func (e extent) volume() int { return e[0] * e[1] * e[2] }

func (y *yamlFile) extent(node *yaml.Node, field string) (e extent) {
	axes := []string{"x", "y", "z"}
	fields := y.fields(node, field, axes...)
	for i, axis := range axes {
		e[i] = y.number(fields[axis], axis) & 0xffff // Slurm keeps 16 bits.
	}
	return e
}

// checkToruses judges the field torus3d, which has no form in topology.conf.
func (y *yamlFile) checkToruses(node *yaml.Node) {
	toruses := y.list(y.fields(node, "torus3d", "toruses")["toruses"], "toruses")
	if len(toruses) == 0 && !y.broken {
		y.refuse(node, "torus3d needs a list of toruses")
	}
	named := map[string]bool{}
	for _, torus := range toruses {
		fields := y.fields(torus, "a torus", "name", "nodes", "dims", "placements", "regions")
		name, size, regions := y.text(fields["name"], "name"), y.extent(fields["dims"], "dims"), y.list(fields["regions"], "regions")
		switch nodes := y.text(fields["nodes"], "nodes"); {
		case y.broken:
			return
		case name == nil || named[*name]:
			y.refuse(torus, "each torus needs a name of its own")
			continue
		case size.volume() == 0:
			y.refuse(torus, "a torus needs dims, with x, y and z above zero")
			continue
		case nodes != nil && len(regions) > 0:
			y.refuse(torus, "a torus takes nodes or regions, and not both")
		case nodes != nil && *nodes != "":
			y.checkFilled(fields["nodes"], size)
		}
		named[*name] = true
		for _, region := range regions {
			own := y.fields(region, "a region", "anchor", "dims", "nodes")
			part := y.extent(own["dims"], "dims")
			y.extent(own["anchor"], "anchor")
			y.checkFits(region, part, size)
			if y.text(own["nodes"], "nodes") == nil {
				y.refuse(region, "a region needs nodes")
			} else {
				y.checkFilled(own["nodes"], part)
			}
		}
		for _, placement := range y.list(fields["placements"], "placements") {
			own := y.fields(placement, "a placement", "dims", "anchor_seed", "anchor_spacing")
			y.checkFits(placement, y.extent(own["dims"], "dims"), size)
			y.extent(own["anchor_seed"], "anchor_seed")
			y.extent(own["anchor_spacing"], "anchor_spacing")
		}
	}
}

func (y *yamlFile) checkFits(node *yaml.Node, part, whole extent) {
	if !y.broken && (part.volume() == 0 || part[0] > whole[0] || part[1] > whole[1] || part[2] > whole[2]) {
		y.refuse(node, "dims needs x, y and z above zero, and within the torus's %v", whole)
	}
}

func (y *yamlFile) checkFilled(nodes *yaml.Node, size extent) {
	if list, ok := y.hosts(y.at(nodes), "nodes", nodes.Value, everyRelease); ok && !y.broken && list.Len() != size.volume() {
		y.refuse(nodes, "nodes lists %d nodes, and dims has room for %d; they must be equal", list.Len(), size.volume())
	}
}
