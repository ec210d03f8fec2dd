package detect

import (
	"strings"

	"github.com/slurmgate/slurmgate/internal/labels"
)

const dmi = "/sys/class/dmi/id/"

// clouds has the DMI strings by which cloud-init's ds-identify knows each
// provider. Those that run on OpenStack come before OpenStack itself.
var clouds = []struct{ provider, file, prefix string }{
	{"aws", "sys_vendor", "Amazon EC2"},
	{"gcp", "product_name", "Google Compute Engine"},
	// The vendor is no use here: any Hyper-V guest says Microsoft.
	{"azure", "chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77"},
	{"oracle", "chassis_asset_tag", "OracleCloud.com"},
	{"huawei", "chassis_asset_tag", "HUAWEICLOUD"},
	{"open-telekom", "chassis_asset_tag", "OpenTelekomCloud"},
	{"alibaba", "product_name", "Alibaba Cloud ECS"},
	{"digitalocean", "sys_vendor", "DigitalOcean"},
	{"hetzner", "sys_vendor", "Hetzner"},
	{"linode", "sys_vendor", "Linode"},
	{"linode", "sys_vendor", "Akamai"},
	{"vultr", "sys_vendor", "Vultr"},
	{"scaleway", "sys_vendor", "Scaleway"},
	{"upcloud", "sys_vendor", "UpCloud"},
	{"exoscale", "product_name", "Exoscale"},
	{"openstack", "product_name", "OpenStack"},
	{"cloudstack", "product_name", "CloudStack"},
}

// locality gives the kind of site, and the provider of a cloud.
func locality(p *probe) {
	site, provider, origin := findSite(p)
	if p.Site == "" || p.Site == labels.Cloud {
		p.set(labels.LocalityProvider, provider, origin)
	}
	switch {
	case p.Site != "":
		p.set(labels.Locality, string(p.Site), "--locality")
	case site == labels.Cloud || len(p.Faults) == 0:
		// The other sites follow from the lack of a cloud, which a file that cannot be read does not show.
		p.set(labels.Locality, string(site), origin)
	}
}

func findSite(p *probe) (site labels.Site, provider, origin string) {
	fields := map[string]string{}
	for _, file := range []string{"sys_vendor", "product_name", "chassis_asset_tag"} {
		fields[file] = p.Text(dmi + file)
	}
	for _, cloud := range clouds {
		if strings.HasPrefix(fields[cloud.file], cloud.prefix) {
			return labels.Cloud, cloud.provider, dmi + cloud.file
		}
	}
	// POWER servers and Arm virtual machines have a device tree too, but are no boards.
	board := p.Text(deviceTree + "/compatible")
	if board != "" && !strings.Contains(board, "ibm,") && !strings.Contains(board, "dummy-virt") {
		return labels.Edge, "", deviceTree + "/compatible"
	}
	return labels.OnPrem, "", dmi + "*"
}
