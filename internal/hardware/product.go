package hardware

import "strings"

// FindProduct returns the model in a driver's name for a card, such as "NVIDIA H100 80GB HBM3". The longest run of words wins.
func (c *Catalog) FindProduct(vendor Vendor, product string) (model string, found bool) {
	all := words(product)
	for length := len(all); length > 0; length-- {
		for start := range len(all) - length + 1 {
			if gpu, ok := c.byName[strings.Join(all[start:start+length], "")]; ok && gpu.Vendor == vendor {
				return gpu.Model, true
			}
		}
	}
	return "", false
}
