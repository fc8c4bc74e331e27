<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
{% set colours = palette.IRI_COLOURS.values() | list + [palette.UNMEASURED_COLOUR] %}
<qgis version="3.22" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="iri_class" symbollevels="1">
    <categories>
      {% for name in palette.IRI_COLOURS %}
      <category symbol="{{ loop.index0 }}" value="{{ name }}" render="true" label="{{ palette.format_label(name) }} (IRI {{ palette.format_range_labels(limits)[loop.index0] }} m/km)"/>
      {% endfor %}
      <category symbol="{{ colours | length - 1 }}" value="" render="true" label="Ridden, not measured"/>
    </categories>
    <symbols>
      {% for colour in colours %}
      <symbol name="{{ loop.index0 }}" type="line" alpha="1">
        <layer class="SimpleLine" enabled="1" pass="{{ 0 if loop.last else loop.index }}">
          <Option type="Map">
            <Option name="line_color" type="QString" value="{{ colour[1:3] | int(base=16) }},{{ colour[3:5] | int(base=16) }},{{ colour[5:7] | int(base=16) }},255"/>
            <Option name="line_width" type="QString" value="{{ 0.3 if loop.last else 0.8 }}"/>
            <Option name="line_width_unit" type="QString" value="MM"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="name" type="QString" value=""/>
              <Option name="type" type="QString" value="collection"/>
              <Option name="properties" type="Map">
                <Option name="outlineStyle" type="Map">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="if(measuring_riders = 1, 'dot', 'solid')"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
  <layerGeometryType>1</layerGeometryType>
</qgis>
