package v1beta1

// NutanixIdentifierType says how an entity in Prism Central is identified.
// +kubebuilder:validation:Enum=uuid;name
type NutanixIdentifierType string

// The ways to identify an entity.
const (
	NutanixIdentifierUUID NutanixIdentifierType = "uuid"
	NutanixIdentifierName NutanixIdentifierType = "name"
)

// NutanixResourceIdentifier picks one entity in Prism Central.
// +kubebuilder:validation:XValidation:rule="(self.type == 'name') == has(self.name)",message="name is required when type is name, and not allowed otherwise"
// +kubebuilder:validation:XValidation:rule="(self.type == 'uuid') == has(self.uuid)",message="uuid is required when type is uuid, and not allowed otherwise"
type NutanixResourceIdentifier struct {
	// type says which of uuid and name is set.
	// +required
	Type NutanixIdentifierType `json:"type"`

	// uuid is the entity's UUID. Prism's UUIDs need not follow RFC 4122.
	// +optional
	// +kubebuilder:validation:MaxLength=36
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`
	UUID string `json:"uuid,omitempty"`

	// name is the entity's exact name. It must match only one entity.
	// +optional
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name,omitempty"`
}

// String returns the UUID or the name, whichever is selected.
func (id NutanixResourceIdentifier) String() string {
	if id.Type == NutanixIdentifierUUID {
		return id.UUID
	}
	return id.Name
}

// NutanixCategoryIdentifier is one value of a Prism Central category.
type NutanixCategoryIdentifier struct {
	// key is the category's name.
	// +optional
	Key string `json:"key,omitempty"`

	// value is one of the category's values.
	// +optional
	Value string `json:"value,omitempty"`
}

// NutanixGPUIdentifierType says how a GPU model is identified.
// +kubebuilder:validation:Enum=deviceID;name
type NutanixGPUIdentifierType string

// The ways to identify a GPU model.
const (
	NutanixGPUIdentifierName     NutanixGPUIdentifierType = "name"
	NutanixGPUIdentifierDeviceID NutanixGPUIdentifierType = "deviceID"
)

// NutanixGPU asks for one free GPU of a model.
type NutanixGPU struct {
	// type says which of deviceID and name is used. The other is ignored.
	// +required
	Type NutanixGPUIdentifierType `json:"type"`

	// deviceID is the model's device ID.
	// +optional
	DeviceID *int64 `json:"deviceID,omitempty"`

	// name is the model's name, as Prism shows it.
	// +optional
	Name string `json:"name,omitempty"`
}

// LocalReference names an object in the same namespace.
type LocalReference struct {
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// InitializationStatus tells Cluster API that provisioning has finished.
type InitializationStatus struct {
	// provisioned becomes true once, and then stays true.
	// +optional
	Provisioned *bool `json:"provisioned,omitempty"`
}
