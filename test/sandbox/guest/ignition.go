package guest

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"strings"
)

// identity is what a guest learns from its user data.
type identity struct {
	hostname string
	// role is the machine-config pool, such as worker or master.
	role string
	os   string
}

type ignitionSource struct {
	Source string `json:"source"`
}

type ignitionConfig struct {
	Ignition *struct {
		Config struct {
			Merge []ignitionSource `json:"merge"`
		} `json:"config"`
	} `json:"ignition"`
	Storage struct {
		Files []struct {
			Path     string         `json:"path"`
			Contents ignitionSource `json:"contents"`
		} `json:"files"`
	} `json:"storage"`
}

// identify reads a VM's user data. DHCP gives no hostname, so an Ignition guest
// has only what /etc/hostname says. Other guests take their VM's name, as
// Windows and cloud-init do.
func identify(vm VM) (identity, bool) {
	if len(vm.UserData) == 0 || len(vm.Addresses) == 0 {
		return identity{}, false
	}
	id := identity{role: "worker", os: "linux"}
	var config ignitionConfig
	if json.Unmarshal(vm.UserData, &config) != nil || config.Ignition == nil {
		id.hostname = strings.ToLower(vm.Name)
		if strings.Contains(string(vm.UserData), "<powershell>") {
			id.os = "windows"
		}
		return id, true
	}
	for _, merged := range config.Ignition.Config.Merge {
		if dir, pool := path.Split(merged.Source); strings.HasSuffix(dir, "/config/") {
			id.role = pool
		}
	}
	for _, file := range config.Storage.Files {
		if file.Path == "/etc/hostname" {
			id.hostname = strings.ToLower(strings.TrimSpace(decodeDataURL(file.Contents.Source)))
		}
	}
	return id, id.hostname != ""
}

// decodeDataURL returns "" for anything but a valid data URL.
func decodeDataURL(source string) string {
	header, data, ok := strings.Cut(source, ",")
	if !ok || !strings.HasPrefix(header, "data:") {
		return ""
	}
	data, err := url.PathUnescape(data)
	if err != nil || !strings.HasSuffix(header, ";base64") {
		return data
	}
	decoded, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		return ""
	}
	return string(decoded)
}
